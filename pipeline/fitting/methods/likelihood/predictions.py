"""The table of trial-level predictions, computed and written in batches of whole sequences."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from catfit.data.dataset import Dataset
from catfit.data.trial_table import (
    BATCH_TRIAL_COUNT,
    Indices,
    TrialLabeler,
    build_conflict_error,
    split_sequences,
)
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.methods.likelihood.scores import NegativeLogLikelihood
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import TrialPredictions
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.paradigms.base import BoundModel
from catfit.storage.arrow import build_table
from catfit.storage.run_directory import CorruptFileError, RunDirectory
from catfit.storage.run_layout import ROW_KEYS, TRIAL_PREDICTIONS

_MOMENT_COLUMNS = ("predicted_mean", "predicted_sd")


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictionRequest:
    """One parameter set on some of a dataset's sequences.

    Attributes:
        loss: Decides which trials are held out.
        values: Parameters and options. The rest keep their defaults.
        replications: The particles of a likelihood that is not exact.
        sequence_indices: The dataset's indices of the sequences in `model.trials`.
    """

    model: BoundModel
    loss: NegativeLogLikelihood
    values: Mapping[str, float | str]
    replications: Replications
    sequence_indices: Indices
    fit_id: int = 0


class _Batch(NamedTuple):
    """A worker's inputs. `first_sequence` is its offset among the sequences of its request."""

    model: BoundModel
    values: Mapping[str, float | str]
    replications: Replications
    first_sequence: int


def list_prediction_columns(labeler: TrialLabeler) -> list[str]:
    """Return the names of the columns that follow those of `TrialLabeler`.

    Raises:
        InputError: A condition has the name of another column of the table.
    """
    probability_names = [f"probability_{label}" for label in labeler.categories]
    distribution_names = _MOMENT_COLUMNS if labeler.is_production else probability_names
    names = ["held_out", "log_probability", "predicted_accuracy", *distribution_names]
    if conflicts := labeler.build_columns(np.empty(0, np.intp)).keys() & {*names, *ROW_KEYS}:
        raise build_conflict_error("condition", min(conflicts), TRIAL_PREDICTIONS)
    return names


def iter_predictions(
    labeler: TrialLabeler,
    requests: Iterable[PredictionRequest],
    map_batches: Callable[[Any, Iterable[Any]], Iterator[TrialPredictions]] = map,
) -> Iterator[tuple[int, pa.Table]]:
    """Yield each batch's `fit_id` and rows. `map_batches` must consume its items lazily."""
    names, annotations = list_prediction_columns(labeler), labeler.dataset.annotations
    # `itertools.tee` would free the batches only in blocks of several dozen.
    pending: deque[tuple[PredictionRequest, range, _Batch]] = deque()

    def iter_batches() -> Iterator[_Batch]:
        for request in requests:
            for indices in split_sequences(request.model.get_trials().starts):
                model = request.model.select_participants(indices)
                batch = _Batch(model, request.values, request.replications, indices.start)
                pending.append((request, indices, batch))
                yield batch

    for predictions in map_batches(_predict_batch, iter_batches()):
        request, indices, batch = pending.popleft()
        trials = batch.model.get_trials()
        offsets = annotations.starts[request.sequence_indices[indices]] - trials.starts[:-1]
        trial_indices = np.arange(len(trials.valid)) + np.repeat(offsets, trials.lengths)
        has_row = annotations.is_recorded[trial_indices]
        trial_indices, lapse = trial_indices[has_row], _get_lapse(batch)
        columns = [
            ~request.loss.find_fitted_trials(batch.model)[has_row],
            predictions.log_probability[has_row],
            *_convert_distribution(
                labeler, predictions.distribution[has_row], trial_indices, lapse
            ),
        ]
        predicted = build_table(dict(zip(names, columns, strict=True)))
        labelled = labeler.build_columns(trial_indices)
        yield request.fit_id, pa.table(labelled | {name: predicted[name] for name in names})


def write_prediction_parts(directory: RunDirectory, batches: Iterable[tuple[int, pa.Table]]) -> int:
    """Replace the run's table, keyed by `fit_id` and `number`, and return its row count."""
    directory.files.delete(TRIAL_PREDICTIONS)
    buffer: list[pa.Table] = []
    written_count = row_count = 0

    def write_part() -> None:
        name = f"{TRIAL_PREDICTIONS}/part-{written_count:012}"
        directory.write_table(name, pa.concat_tables(buffer).combine_chunks())
        buffer.clear()

    for fit_id, table in batches:
        table = table.append_column("fit_id", pa.array(np.full(len(table), fit_id)))
        buffer.append(table.append_column("number", pa.array(row_count + np.arange(len(table)))))
        row_count += len(table)
        if row_count - written_count >= BATCH_TRIAL_COUNT:
            write_part()
            written_count = row_count
    if buffer:
        write_part()
    return row_count


def has_current_predictions(
    result: LikelihoodResult, dataset: Dataset[Any], sequence_indices: Iterable[int]
) -> bool:
    """Return whether any stored predictions are complete, and labelled as `dataset` is.

    The data hash omits trial numbers and category labels, so one run can serve several tables.

    Args:
        sequence_indices: The sequences of `result.fits`, in that order.
    """
    if result.folder is None or TRIAL_PREDICTIONS not in result.tables:
        return True
    labeler, starts = TrialLabeler(dataset), dataset.annotations.starts
    if result.categories != labeler.categories:
        return False
    trial_indices = chain.from_iterable(
        starts[i] + np.flatnonzero(dataset.annotations.is_recorded[starts[i] : starts[i + 1]])
        for i in sequence_indices
    )
    try:
        for part in result.iter_prediction_parts(RunDirectory(result.folder)):
            columns = labeler.build_columns(np.fromiter(islice(trial_indices, len(part)), np.intp))
            stored_names = [name for name in part.column_names if name in columns]
            if not part.select(stored_names).equals(pa.table(columns)):
                return False
    except CorruptFileError:
        return False
    return next(trial_indices, None) is None


def _predict_batch(batch: _Batch) -> TrialPredictions:
    with batch.model.code.translate_errors():
        likelihood = batch.model.build_likelihood().with_replications(batch.replications)
        candidate = batch.model.spec.build_candidate(batch.values)
        return likelihood.predict_trials(candidate, batch.first_sequence)


def _get_lapse(batch: _Batch) -> float:
    return float(batch.model.spec.resolve_values(batch.values)["lapse"])


def _convert_distribution(
    labeler: TrialLabeler, distribution: Array, trial_indices: Indices, lapse: float
) -> list[Array]:
    """Return `predicted_accuracy`, then the distribution's columns in the user's terms."""
    target = labeler.get_target_indices(trial_indices)
    if labeler.is_production:
        mean, sd = distribution.T
        accuracy = _compute_production_accuracy(
            labeler.dataset.trials, trial_indices, mean, sd, lapse
        )
        columns = labeler.convert_moments(mean, sd, trial_indices)
    else:
        accuracy = distribution[np.arange(len(target)), target]
        columns = labeler.arrange_by_label(distribution, trial_indices).T
    return [np.where(target < 0, np.nan, accuracy), *columns]


def _compute_production_accuracy(
    trials: OrderedTrials, trial_indices: Indices, mean: Array, sd: Array, lapse: float
) -> Array:
    """Return the probability that a response, after rounding to any grid, is in its category."""
    from scipy.special import ndtr  # SciPy is slow to import

    borders = trials.target[trial_indices, None] + np.array([0, 1])
    limits, range_width = borders.astype(float), trials.category_count + 2
    lapse_accuracy = np.full(len(mean), 1 / range_width)
    if grid := trials.grid:
        sets = 0 if trials.sets is None else trials.sets[trial_indices, None]
        all_borders = np.arange(range_width + 1)
        ranks = np.array([np.searchsorted(row, all_borders) for row in grid.values])[sets, borders]
        limits = np.array([(-np.inf, *row, np.inf) for row in grid.edges])[sets, ranks]
        extents = (
            ranks / grid.choices if grid.choices else limits.clip(0, range_width) / range_width
        )
        lapse_accuracy = np.diff(extents)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        accuracy = np.diff(ndtr((limits - mean[:, None]) / sd[:, None]))[:, 0]
    return np.asarray((1 - lapse) * accuracy + lapse * lapse_accuracy)
