"""The encoding of trials from which `data.sha256` is computed.

Stored runs record this hash, and default run directories are named after it. The order of the
values, their data types and the text of a grid are therefore a file format: do not change them.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.data.annotations import Annotations
from catfit.models.core.grid import Grid
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.core.trials import TrialSequences
from catfit.models.observers.structure import FeatureTrials

type Chunk = bytes | memoryview


def hash_ordered_trials(trials: OrderedTrials, participant_names: Sequence[str]) -> str:
    """Return the SHA-256 digest of trials on ordered categories, in hexadecimal."""
    return _hash_chunks(
        [
            _encode_labels(participant_names),
            *_encode_shared_columns(trials),
            b"%d" % trials.category_count,
            b"%d" % trials.block_count,
            _encode_array(trials.target, "u1"),
            _encode_array(trials.stimulus, "<f8"),
            _encode_array(trials.response, "<f8"),
            _encode_array(trials.practice, "?"),
            _encode_array(trials.shown, "?"),
            _encode_array(trials.late, "?"),
            _encode_array(trials.bins, "<f8"),
            _encode_grid(trials.grid),
            _encode_array(trials.sets, "<i4"),
        ]
    )


def hash_annotations(trials_sha256: str, annotations: Annotations) -> str:
    """Extend the digest of trials by any conditions, covariates, response times and extras."""
    variables = [*annotations.conditions.items(), *annotations.covariates.items()]
    chunks = [
        chunk
        for name, labels in variables
        for chunk in (_encode_labels([name, *labels.names]), _encode_array(labels.codes, "<i4"))
    ]
    if annotations.response_times is not None:
        chunks.append(_encode_array(annotations.response_times, "<f8"))
    if (extra := annotations.extra) is not None:
        for name in sorted(extra.dtype.names or ()):
            chunks += _encode_labels([name]), _encode_array(extra[name], "<f8")
    return _hash_chunks([trials_sha256.encode(), *chunks]) if chunks else trials_sha256


def hash_feature_trials(
    trials: FeatureTrials, participant_names: Sequence[str], label_lists: Sequence[Sequence[str]]
) -> str:
    """Return the SHA-256 digest of trials on discrete features, in hexadecimal.

    Dependencies between features belong to the model, so they are not hashed.

    Args:
        trials: The trials, whose targets and features are indices into `label_lists`.
        participant_names: The participants' labels, in the order of `trials`.
        label_lists: The labels of the categories, then those of each feature's levels.
    """
    return _hash_chunks(
        [
            *map(_encode_labels, [participant_names, *label_lists]),
            *_encode_shared_columns(trials),
            _encode_array(trials.features, "<u2"),
            _encode_array(trials.target, "<i2"),
            _encode_array(trials.response, "<i2"),
        ]
    )


def _hash_chunks(chunks: Iterable[Chunk]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def _encode_shared_columns(trials: TrialSequences) -> list[Chunk]:
    return [
        _encode_array(trials.starts, "<i8"),
        _encode_array(trials.block, "<i4"),
        _encode_array(trials.feedback, "?"),
        _encode_array(trials.valid, "?"),
    ]


def _encode_labels(labels: Sequence[str]) -> bytes:
    return repr(list(labels)).encode()


def _encode_array(array: NDArray[Any] | None, dtype: str) -> Chunk:
    return b"None" if array is None else np.ascontiguousarray(array, dtype).data


def _encode_grid(grid: Grid | None) -> bytes:
    if grid is None:
        return b"None"
    return b"Grid(values=%r, edges=%r, choices=%d)" % (grid.values, grid.edges, grid.choices)
