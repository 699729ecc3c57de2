"""Convert loaded trials back to rows with the user's own numbers, labels and units."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from catfit.config.data import get_label_lists
from catfit.data.dataset import Dataset
from catfit.data.labels import match_labels, parse_number
from catfit.data.units import InvertibleAxis
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.observers.structure import FeatureTrials
from catfit.storage.tables.cells import MISSING_LABELS, Labels

BATCH_TRIAL_COUNT = 2**15

type Indices = NDArray[np.intp]


class TrialLabeler:
    """Builds the columns that describe any trials of `dataset`; see docs/predictions.md.

    A `trial_indices` argument indexes the dataset's trials, and has shape (rows,).

    Attributes:
        categories: The category labels of all stimulus sets, in order and without repeats.
        is_production: Whether responses are values, as opposed to categories.
    """

    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset, self.is_production = dataset, dataset.task == "production"
        annotations, setting = dataset.annotations, dataset.settings.categories
        label_lists = get_label_lists(setting) or [annotations.categories]
        self.categories = list(dict.fromkeys(chain.from_iterable(label_lists)))
        self._set_names = annotations.sets.names if annotations.sets else [""]
        codes = np.array([list(map(self.categories.index, labels)) for labels in label_lists])
        list_indices = np.zeros(len(self._set_names), np.int32)
        if isinstance(setting, dict):
            set_codes = np.arange(len(self._set_names), dtype=np.int32)
            list_indices = match_labels(Labels(set_codes, self._set_names), list(setting))
        self._category_codes = codes[list_indices]  # (sets, categories): indices of `categories`

        numbers = np.array([parse_number(label) for label in annotations.categories], float)
        self._default_borders, outer_labels = None, list[str | None]((None, None))
        if (np.diff(numbers) == 1).all() and not isinstance(setting, dict):
            self._default_borders = np.append(numbers, numbers[-1] + 1)
            outer_labels = [f"{numbers[0] - 1:g}", f"{numbers[-1] + 1:g}"]
        self._labels = pa.array([*self.categories, *outer_labels], pa.string())
        self._people = pa.array(annotations.people.names, pa.string())
        self._numbers = {
            role: _parse_numbering(labels.names) for role, labels in annotations.numbering.items()
        }

    def iter_tables(self) -> Iterator[pa.Table]:
        """Yield the rows of all recorded trials, in batches of whole sequences."""
        annotations = self.dataset.annotations
        for batch in split_sequences(annotations.starts):
            indices = np.arange(annotations.starts[batch.start], annotations.starts[batch.stop])
            yield pa.table(self.build_columns(indices[annotations.is_recorded[indices]]))

    def build_columns(self, trial_indices: Indices) -> dict[str, pa.Array]:
        """Return the columns from `participant` to `scored`. No index may be that of a gap.

        Raises:
            InputError: A condition has the name of one of those columns.
        """
        annotations, trials = self.dataset.annotations, self.dataset.trials
        sequences = np.searchsorted(annotations.starts, trial_indices, side="right") - 1
        keys = {"participant": self._people.take(annotations.people.codes[sequences])}
        if annotations.problems:
            keys["problem"] = _decode(annotations.problems, sequences)
        numbers = {
            role: self._numbers[role].take(labels.codes[trial_indices])
            for role, labels in annotations.numbering.items()
        }
        block_rank = pa.array(trials.block[trial_indices] + 1, pa.int64())
        keys |= {"session": numbers["session"]} if "session" in numbers else {}
        keys["trial"] = (
            numbers["trial"] if "trial" in numbers else self._rank_trials(trial_indices, sequences)
        )
        keys |= {"block": numbers.get("block", block_rank), "block_rank": block_rank}
        outcomes = {"set": _decode(annotations.sets, trial_indices)} if annotations.sets else {}
        outcomes |= self._build_outcomes(trial_indices)
        for name, labels in annotations.conditions.items():
            if name not in keys and name not in outcomes:
                keys[name] = _decode(labels, trial_indices)
            elif name not in annotations.role_conditions:
                raise build_conflict_error("condition", name, "the table of trials")
        return keys | outcomes

    def get_set_codes(self, trial_indices: Indices) -> NDArray[np.int32]:
        """Return each trial's stimulus set, or 0 if there are no sets."""
        sets = self.dataset.annotations.sets
        return sets.codes[trial_indices] if sets else np.zeros(len(trial_indices), np.int32)

    def arrange_by_label(self, values: Array, trial_indices: Indices) -> Array:
        """Convert (rows, category indices) to (rows, `categories`), with NaN for another set's."""
        arranged = np.full((len(values), len(self.categories)), np.nan)
        codes = self._category_codes[self.get_set_codes(trial_indices)]
        np.put_along_axis(arranged, codes, values, axis=1)
        return arranged

    def get_target_indices(self, trial_indices: Indices) -> Indices:
        """Return each trial's category from 0, or -1 if it has none."""
        return self._get_category_indices(self.dataset.trials.target[trial_indices])

    def convert_moments(self, mean: Array, sd: Array, trial_indices: Indices) -> Array:
        """Apply `InvertibleAxis.convert_moments` on each trial's axis; shape (2, rows)."""
        return self._map_axes(InvertibleAxis.convert_moments, trial_indices, mean, sd)

    @cached_property
    def _axes(self) -> list[InvertibleAxis]:
        settings, category_count = self.dataset.settings, len(self.dataset.annotations.categories)
        return [
            InvertibleAxis(settings, name, category_count, self._default_borders)
            for name in self._set_names
        ]

    def _map_axes(
        self, method: Callable[..., Any], trial_indices: Indices, *arrays: Array
    ) -> Array:
        converted, sets = (
            np.empty((len(arrays), len(trial_indices))),
            self.get_set_codes(trial_indices),
        )
        for code in np.unique(sets):
            is_in_set = sets == code
            converted[:, is_in_set] = method(self._axes[code], *(a[is_in_set] for a in arrays))
        return converted

    def _convert_positions(self, positions: Array, trial_indices: Indices) -> pa.Array:
        values = self._map_axes(InvertibleAxis.to_values, trial_indices, positions)[0]
        return pa.array(values, mask=np.isnan(values))

    def _rank_trials(self, trial_indices: Indices, sequences: Indices) -> pa.Array:
        """Number the recorded trials of each sequence from 1."""
        annotations, ranks = self.dataset.annotations, np.empty(len(trial_indices), np.int64)
        for first, stop in pairwise(np.flatnonzero(np.diff(sequences, prepend=-1, append=-1))):
            start, end = annotations.starts[sequences[first] + np.array([0, 1])]
            counts = annotations.is_recorded[start:end].cumsum()
            ranks[first:stop] = counts[trial_indices[first:stop] - start]
        return pa.array(ranks)

    def _get_category_indices(self, values: NDArray[Any]) -> Indices:
        if not isinstance(self.dataset.trials, FeatureTrials):
            values = np.floor(np.nan_to_num(values)).astype(np.intp) - 1
        is_category = (values >= 0) & (values < self._category_codes.shape[1])
        return np.where(is_category, values, -1).astype(np.intp)

    def _build_outcomes(self, trial_indices: Indices) -> dict[str, pa.Array]:
        trials, sets = self.dataset.trials, self.get_set_codes(trial_indices)
        raw_target, raw_response = trials.target[trial_indices], trials.response[trial_indices]
        target, response = map(self._get_category_indices, (raw_target, raw_response))
        target_codes, is_transfer = self._category_codes[sets, target], target < 0
        if isinstance(trials, OrderedTrials):
            is_outer = is_transfer & (trials.shown[trial_indices] | self.is_production)
            target_codes = np.where(is_outer, len(self.categories) + (raw_target > 0), target_codes)
            is_transfer &= ~is_outer
        if self.is_production:
            responses = self._convert_positions(raw_response, trial_indices)
        else:
            response_codes = self._category_codes[sets, response]
            responses = self._labels.take(pa.array(response_codes, mask=response < 0))
        is_scored = trials.valid[trial_indices]
        return {
            "stimulus": self._build_stimuli(trial_indices),
            "target": self._labels.take(pa.array(target_codes, mask=is_transfer)),
            "response": responses,
            "correct": pa.array(response == target, mask=~is_scored | (target < 0)),
            "scored": pa.array(is_scored),
        }

    def _build_stimuli(self, trial_indices: Indices) -> pa.Array:
        trials, settings = self.dataset.trials, self.dataset.settings
        if feature_levels := self.dataset.annotations.feature_levels:
            parts = [
                pa.array(names, pa.string()).take(trials.features[trial_indices, index])
                for index, names in enumerate(feature_levels.values())
            ]
            return pc.binary_join_element_wise(*parts, " / ")
        # Category centres are the only stimuli that can be loaded without borders.
        has_default = self._default_borders is not None and settings.scale == "linear"
        has_axis = settings.borders or settings.stimulus_values or has_default
        if isinstance(trials, OrderedTrials) and has_axis:
            return self._convert_positions(trials.stimulus[trial_indices], trial_indices)
        return pa.nulls(len(trial_indices), pa.float64())


def split_sequences(starts: NDArray[np.int64]) -> Iterator[range]:
    """Yield ranges of consecutive sequences, each with about `BATCH_TRIAL_COUNT` trials."""
    batch_starts = np.searchsorted(starts, np.arange(0, starts[-1], BATCH_TRIAL_COUNT))
    for first, stop in pairwise(np.union1d(batch_starts, [len(starts) - 1]).tolist()):
        yield range(first, stop)


def build_conflict_error(kind: str, name: str, table_name: str) -> InputError:
    """Return the error for a condition or a covariate whose column would replace another."""
    return InputError(
        f"the {kind} {name!r} conflicts with the column {name!r} of {table_name}; rename that "
        "column in your table"
    )


def _decode(labels: Labels, indices: Indices) -> pa.Array:
    return pa.array(labels.names, pa.string()).take(labels.codes[indices])


def _parse_numbering(names: list[str]) -> pa.Array:
    """Return integers if every label is one, or else text. A missing label is null."""
    texts = [None if name.lower() in MISSING_LABELS else name for name in names]
    matches = [re.fullmatch(r"(-?[0-9]{1,18})([.,]0+)?", text or "0") for text in texts]
    if not all(matches):
        return pa.array(texts, pa.string())
    numbers = [int(m[1]) if m and text else None for m, text in zip(matches, texts, strict=True)]
    return pa.array(numbers, pa.int64())
