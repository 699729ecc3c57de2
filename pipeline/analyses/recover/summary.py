"""Summarise refits as parameter errors, confusion matrices and findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product, takewhile

import numpy as np

from catfit.analyses.proportions import estimate_proportion
from catfit.analyses.recover.result import (
    MIN_RECOVERY_RATE,
    RESAMPLED_GROUP_COUNT,
    ConfusionMatrices,
    ParameterRecovery,
    RecoveryResult,
)
from catfit.config.study import Study
from catfit.models.core.columns import Row
from catfit.models.core.estimates import Array
from catfit.models.core.parameters import Scale
from catfit.reporting.document import join_names
from catfit.reporting.results import to_json_value

# Thresholds that affect only the text of the findings.
_MIN_CORRELATION = 0.7
_SEARCH_SHORTFALL = 1.0  # the tolerated excess of `loss` over `true_loss`
_MIN_RELIABLE_DATA_SETS = 50


def summarize_parameter_recovery(
    estimate_rows: Sequence[Row], studies: Mapping[str, Study]
) -> list[ParameterRecovery]:
    """Return the errors of each generator's parameters at each sample size."""
    groups: dict[tuple[str, int, str], list[Row]] = defaultdict(list)
    for row in estimate_rows:
        groups[row["generator"], row["participants"], row["parameter"]].append(row)
    return [
        _summarize_parameter(label, size, name, rows, studies[label].range_scales[name])
        for (label, size, name), rows in groups.items()
    ]


def _summarize_parameter(
    label: str, size: int, name: str, rows: Sequence[Row], scale: Scale
) -> ParameterRecovery:
    columns = ("true", "recovered", "low", "high")
    values = np.array([[row.get(column, np.nan) for row in rows] for column in columns])
    true, recovered, low, high = np.log10(values) if scale == "log" else values
    errors, unidentified_flags = (
        recovered - true,
        [row["unidentified"] for row in rows if "low" in row],
    )
    has_variance = np.ptp(true) > 0 and np.ptp(recovered) > 0 and len(rows) > 2
    covered_count = np.count_nonzero((low <= true) & (true <= high))
    return ParameterRecovery(
        model=label,
        participants=size,
        parameter=name,
        data_sets=len(rows),
        correlation=np.corrcoef(true, recovered)[0, 1] if has_variance else None,
        bias=errors.mean(),
        bias_error=errors.std(ddof=1) / np.sqrt(len(rows)) if len(rows) > 1 else None,
        rms_error=np.sqrt((errors**2).mean()),
        coverage=estimate_proportion(covered_count, len(unidentified_flags))
        if unidentified_flags
        else None,
        unidentified=sum(unidentified_flags) / len(unidentified_flags)
        if unidentified_flags
        else None,
    )


def compute_confusion_matrices(
    scores: Array, studies: Mapping[str, Study], participant_counts: Sequence[int]
) -> list[ConfusionMatrices]:
    """Return the matrices for each sample size, or none for a single model.

    Args:
        scores: Selection scores of shape (fitted models, generators, simulated sizes, data sets).
    """
    study, matrices = next(iter(studies.values())), []
    rng = np.random.default_rng(study.seed)
    for index, size in enumerate(participant_counts if len(studies) > 1 else ()):
        if study.has_individual_fits:
            size_scores = _resample_groups(scores[:, :, 0], size, rng)
        else:
            size_scores = scores[:, :, index]
        matrices.append(_count_selections(list(studies), size, size_scores))
    return matrices


def _resample_groups(scores: Array, size: int, rng: np.random.Generator) -> Array:
    """Return the summed scores of groups of `size` independent participants.

    Each group is drawn from a bootstrap resample, or large groups would all repeat this sample's
    sampling error.
    """
    data_set_count = scores.shape[-1]
    weights = (
        rng.multinomial(
            data_set_count, np.full(data_set_count, 1 / data_set_count), RESAMPLED_GROUP_COUNT
        )
        / data_set_count
    )
    return np.asarray(np.minimum(scores, 1e300 / size) @ rng.multinomial(size, weights).T)


def _count_selections(labels: Sequence[str], size: int, scores: Array) -> ConfusionMatrices:
    """`scores` has shape (fitted models, generators, data sets). Tied models share a data set."""
    is_best = scores == scores.min(axis=0)
    rates = (is_best / is_best.sum(axis=0)).mean(axis=-1)
    with np.errstate(invalid="ignore"):
        inverse_rates = rates / rates.sum(axis=1, keepdims=True)

    def label_matrix(matrix: Array) -> dict[str, dict[str, float]]:
        return {
            label: dict(zip(labels, row, strict=True))
            for label, row in zip(labels, to_json_value(matrix), strict=True)
        }

    return ConfusionMatrices(
        participants=size, confusion=label_matrix(rates.T), inversion=label_matrix(inverse_rates)
    )


def iter_confusion_rows(matrices: Iterable[ConfusionMatrices]) -> Iterator[Row]:
    """Yield the rows of the table `confusion`."""
    for matrix in matrices:
        for generator, model in product(matrix.confusion, repeat=2):
            yield {
                "participants": matrix.participants,
                "generator": generator,
                "model": model,
                "confusion": matrix.confusion[generator][model],
                "inversion": matrix.inversion[model][generator],
            }


def find_required_sample_size(matrices: Sequence[ConfusionMatrices]) -> int | None:
    """Return the smallest size from which every larger one recovers every model too."""
    sufficient = takewhile(lambda m: m.min_recovery_rate >= MIN_RECOVERY_RATE, reversed(matrices))
    return min((matrix.participants for matrix in sufficient), default=None)


def iter_recovery_findings(
    result: RecoveryResult, fit_rows: Sequence[Row], assumed_tolerance_flags: Sequence[bool]
) -> Iterator[str]:
    """Yield the findings. There is a flag for each simulated data set."""
    yield from _describe_parameters(result)
    yield from _describe_selection(result)
    refits = [row for row in fit_rows if row["true_loss"] is not None]
    if count := sum(row["loss"] > row["true_loss"] + _SEARCH_SHORTFALL for row in refits):
        yield (
            f"{count} of {len(refits)} refits are worse than the true parameters, so part of the "
            "error is due to the search. More starts would reduce that."
        )
    if count := sum(assumed_tolerance_flags):
        yield (
            f"In {count} of {len(assumed_tolerance_flags)} data sets, every participant had the "
            "same value on some target. The study's tolerance replaced its standard error."
        )
    yield from _describe_limits(result)


def _describe_parameters(result: RecoveryResult) -> Iterator[str]:
    max_size = max((item.participants for item in result.parameters), default=0)
    for label in result.studies:
        items = [p for p in result.parameters if (p.model, p.participants) == (label, max_size)]
        if names := [
            item.parameter
            for item in items
            if item.correlation is not None and item.correlation < _MIN_CORRELATION
        ]:
            yield (
                f"{label}: true and recovered {join_names(names)} correlate under "
                f"{_MIN_CORRELATION:g}."
            )
        if names := [item.parameter for item in items if (item.unidentified or 0) > 0.5]:
            yield f"{label}: most data sets leave {join_names(names)} unidentified."
        level = result.level or 0
        if names := [
            item.parameter for item in items if item.coverage and item.coverage.high < level
        ]:
            yield (
                f"{label}: the intervals for {join_names(names)} cover the truth under "
                f"{level:.0%} of the time."
            )


def _describe_selection(result: RecoveryResult) -> Iterator[str]:
    if result.participants_needed:
        yield (
            f"From {result.participants_needed} participants on, each model fits at least "
            f"{MIN_RECOVERY_RATE:.0%} of the data sets that it generated best."
        )
    elif result.matrices:
        largest = result.matrices[-1]
        labels = [
            label for label, row in largest.confusion.items() if row[label] < MIN_RECOVERY_RATE
        ]
        yield (
            f"Even with {largest.participants} participants, the models can't be told apart: under "
            f"{MIN_RECOVERY_RATE:.0%} of the data sets from {join_names(labels)} are fitted best "
            "by the model that generated them."
        )


def _describe_limits(result: RecoveryResult) -> Iterator[str]:
    if result.matrices and (count := result.data_sets) < _MIN_RELIABLE_DATA_SETS:
        rate = estimate_proportion(round(MIN_RECOVERY_RATE * count), count)
        yield (
            f"The matrices are imprecise with so few data sets: of {count}, a proportion of "
            f"{rate.share:.0%} may really be {rate.low:.0%} to {rate.high:.0%}."
        )
    if not result.study.has_individual_fits:
        sampling = "every participant in a data set has the same parameters."
    elif result.matrices:
        sampling = (
            "participants have separate parameters. A few extreme people can decide a group's "
            "summed BIC."
        )
    else:
        sampling = "participants have separate parameters."
    yield f"All of these data are simulated, and {sampling}"
