"""Summarise fits by likelihood in each cell, and contrast their parameters between cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from catfit.config.study import Study
from catfit.data.dataset import Dataset
from catfit.fitting.findings import find_bounds_reached
from catfit.fitting.method import FitInputs
from catfit.fitting.methods.likelihood.cell_result import CellSummary, Quartiles
from catfit.fitting.methods.likelihood.cells import (
    describe_changing_conditions,
    find_sequence_cells,
)
from catfit.fitting.methods.likelihood.result import LikelihoodResult, ParticipantFit
from catfit.fitting.methods.likelihood.scores import LikelihoodProblem, sum_scores
from catfit.models.core.estimates import Array, IntArray
from catfit.reporting.contrasts import Contrast, build_contrast_columns, contrast_means
from catfit.reporting.document import join_names


def add_cell_summaries(result: LikelihoodResult, inputs: FitInputs) -> LikelihoodResult:
    """Return `result` with its cells and contrasts, after writing the table `contrasts`."""
    study, dataset, problems = result.study, inputs.resolved.dataset, inputs.problems
    assert dataset
    cells, contrasts = summarize_cells(dataset, problems, result.fits), []
    if study.has_individual_fits and len(cells) > 1:
        fits = {fit.fit_id: fit for fit in result.fits}
        fit_ids = [fit_id for cell in cells for fit_id in cell.fit_ids]
        contrasts = contrast_means(
            [cell.levels for cell in cells],
            np.repeat(np.arange(len(cells)), [len(cell.fit_ids) for cell in cells]),
            _get_people(dataset, [problems[fit_id] for fit_id in fit_ids]),
            _collect_scaled_parameters(study, [fits[fit_id] for fit_id in fit_ids]),
        )
    if contrasts:
        inputs.run.directory.write_table("contrasts", build_contrast_columns(contrasts))
    findings = [*_describe_cells(result, dataset, contrasts), *result.findings]
    return result.model_copy(update={"groups": cells, "contrasts": contrasts, "findings": findings})


def summarize_cells(
    dataset: Dataset[Any], problems: Sequence[LikelihoodProblem], fits: Sequence[ParticipantFit]
) -> list[CellSummary]:
    """Return a summary of each cell that has any of the `fits`."""
    first_sequences = [problems[fit.fit_id].sequence_indices[0] for fit in fits]
    summaries = []
    for cell in find_sequence_cells(dataset):
        indices = np.flatnonzero(np.isin(first_sequences, cell.sequence_indices))
        if not (cell_fits := [fits[index] for index in indices.tolist()]):
            continue
        people = _get_people(dataset, [problems[fit.fit_id] for fit in cell_fits])
        summaries.append(
            CellSummary(
                levels=cell.levels,
                participants=len(np.unique(people)),
                fit_ids=[fit.fit_id for fit in cell_fits],
                parameters={
                    name: _compute_quartiles([fit.parameters[name] for fit in cell_fits])
                    for name in cell_fits[0].parameters
                },
                score=sum_scores([fit.score for fit in cell_fits]),
                baseline=sum_scores([fit.baseline for fit in cell_fits]),
            )
        )
    return summaries


def _compute_quartiles(values: Sequence[float]) -> Quartiles:
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return Quartiles(lower=lower, median=median, upper=upper)


def _get_people(dataset: Dataset[Any], problems: Sequence[LikelihoodProblem]) -> IntArray:
    """Return the person of each sequence of `problems`."""
    indices = np.concatenate([problem.sequence_indices for problem in problems])
    return dataset.annotations.people.codes.take(indices)


def _collect_scaled_parameters(study: Study, fits: Sequence[ParticipantFit]) -> dict[str, Array]:
    """Return the free parameters on the scale searched, a logarithm being named `log(NAME)`."""
    columns: dict[str, Array] = {}
    for name, scale in study.range_scales.items():
        values = np.array([fit.parameters[name] for fit in fits])
        columns |= {f"log({name})": np.log(values)} if scale == "log" else {name: values}
    return columns


def _describe_cells(
    result: LikelihoodResult, dataset: Dataset[Any], contrasts: Sequence[Contrast]
) -> Iterator[str]:
    study = result.study
    if contrasts:
        yield _describe_contrasts(contrasts)
        names_at_bounds = {
            name for fit in result.fits for name, _ in find_bounds_reached(study, fit.parameters)
        }
        if names := [name for name in study.ranges if name in names_at_bounds]:
            yield (
                f"Some fits of {join_names(names)} lie at a bound, so those contrasts depend on "
                "the range searched."
            )
    if study.has_cell_fits:
        yield (
            "A pooled fit ignores differences between people, so its parameters have no contrasts "
            "between cells. Fitting each participant gives them."
        )
    yield from describe_changing_conditions(dataset)


def _describe_contrasts(contrasts: Sequence[Contrast]) -> str:
    testable = [c for c in contrasts if c.low is not None and c.high is not None]
    if not testable:
        return "The cells have too few participants for intervals of their contrasts."
    significant = [c.statistic for c in testable if (c.low or 0) > 0 or (c.high or 0) < 0]
    names = f", in {join_names(list(dict.fromkeys(significant)))}" if significant else ""
    return (
        f"Of {len(testable):,} contrasts of parameters between cells, the 95% interval excludes 0 "
        f"for {len(significant):,}{names}. By chance, 1 in 20 would."
    )
