"""Compare models that were fitted by likelihood to the same trials."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from catfit.data.conditions import format_levels
from catfit.data.dataset import Dataset
from catfit.execution.executor import Executor
from catfit.fitting.findings import find_missed_statistics
from catfit.fitting.methods.likelihood.cells import (
    describe_changing_conditions,
    find_sequence_cells,
)
from catfit.fitting.methods.likelihood.findings import (
    describe_held_out_failures,
    describe_local_maxima,
)
from catfit.fitting.methods.likelihood.gaps import Costs, compute_costs, compute_gaps
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.results import (
    ComparedCell,
    ComparedModel,
    Gap,
    ModelFit,
    ModelInCell,
    ModelRanking,
    ScoreDisplay,
)
from catfit.reporting.document import (
    MISSING_CELL,
    Table,
    format_number,
    format_with_error,
    join_names,
)

# A model is distinguished from the best by over this much BIC, and this many standard errors.
MIN_BIC_GAP, MIN_GAP_STANDARD_ERRORS = 6.0, 2.0
_SCORE_LABELS = {
    "free parameters": "free_parameters",
    "log likelihood": "log_likelihood",
    "AIC": "aic",
    "BIC": "bic",
    "held-out log likelihood": "held_out_log_likelihood",
}
_CAPTION = (
    "Each model's BIC above the best model's, with two standard errors over participants; the "
    "dashed line is the no-learning baseline. Dots are the statistics simulated from the fits. The "
    "black line is the human value, and the band two standard errors."
)


def rank_by_likelihood(fits: Mapping[str, ModelFit], executor: Executor) -> ModelRanking:
    """Return the comparison of fits by BIC, with paired differences over people."""
    results: dict[str, LikelihoodResult] = {label: fit.result for label, fit in fits.items()}
    dataset = next(iter(fits.values())).resolved.dataset
    assert dataset
    people = dataset.annotations.people.codes
    costs = {label: compute_costs(fits[label], executor) for label in fits if results[label].best}
    bic_gaps = compute_gaps({label: cost.bic for label, cost in costs.items()}, people)
    held_out_gaps = compute_gaps({label: cost.held_out for label, cost in costs.items()}, people)
    bic_by_fit = [[fit.score.bic for fit in results[label].fits] for label in costs]
    win_counts = Counter(np.array(list(costs))[np.argmin(bic_by_fit, axis=0)] if costs else ())
    cells = list(_compare_cells(dataset, results, costs))
    models = [
        ComparedModel(
            model=label,
            folder=fits[label].directory,
            loss=result.best_loss,
            parameters=result.best.parameters if result.best else {},
            predicted=result.predicted,
            score=result.best and result.best.statistics,
            bic_gap=bic_gaps.get(label),
            held_out_gap=held_out_gaps.get(label),
            best_for=win_counts[label] if result.best else None,
        )
        for label, result in results.items()
    ]
    models.sort(key=lambda model: model.score.bic if model.score else math.inf)
    tied_labels = [
        model.model for model in models if model.bic_gap and _is_insignificant(model.bic_gap)
    ]
    return ModelRanking(
        models=models,
        indistinguishable=tied_labels if len(tied_labels) > 1 else [],
        baseline=next((result.baseline for result in results.values() if result.baseline), None),
        findings=[
            *_iter_findings(models, tied_labels, results, cells),
            *describe_changing_conditions(dataset),
        ],
        groups=cells,
    )


def display_likelihood_scores(ranking: ModelRanking) -> ScoreDisplay:
    """Return each model's scores and its gaps to the best, beside the baseline's scores."""

    models, baseline = ranking.models, ranking.baseline
    scores, gaps = [*(m.score for m in models), baseline], [m.bic_gap for m in models]
    rows = [
        (label, *(format_number(getattr(score, name, None), ",.0f") for score in scores))
        for label, name in _SCORE_LABELS.items()
    ]
    rows += [
        ("BIC above the best", *map(_format_gap, gaps)),
        ("held-out below the best", *(_format_gap(model.held_out_gap) for model in models)),
        ("fits with the lowest BIC", *(format_number(model.best_for, "d") for model in models)),
    ]
    rule = f"A model is told apart from the best when its BIC is higher by over {MIN_BIC_GAP:g}"
    if any(gap and gap.standard_error for gap in gaps):
        rule += f", and by over {MIN_GAP_STANDARD_ERRORS:g} standard errors over participants"
    return ScoreDisplay(
        rows,
        table_note="",
        methods=[f"{rule}."],
        figure_name="scores_and_predictions",
        caption=_CAPTION,
        panel_title="BIC above the best",
        bars=[(gap.size, gap.standard_error) if gap else (None, None) for gap in gaps],
        baseline_value=baseline.bic - scores[0].bic if baseline and scores[0] else None,
        cell_tables=_build_cell_tables(ranking),
    )


def _compare_cells(
    dataset: Dataset[Any], results: Mapping[str, LikelihoodResult], costs: Mapping[str, Costs]
) -> Iterator[ComparedCell]:
    indices = {format_levels(c.levels): c.sequence_indices for c in find_sequence_cells(dataset)}
    for cells in zip(*(results[label].groups for label in costs), strict=True):
        rows = indices[format_levels(cells[0].levels)]
        people = dataset.annotations.people.codes[rows]
        bic_gaps = compute_gaps({label: costs[label].bic[rows] for label in costs}, people)
        held_out_gaps = compute_gaps(
            {label: costs[label].held_out[rows] for label in costs}, people
        )
        models = [
            ModelInCell(
                model=label,
                loss=-cell.score.log_likelihood,
                score=cell.score,
                bic_gap=bic_gaps[label],
                held_out_gap=held_out_gaps.get(label),
            )
            for label, cell in zip(costs, cells, strict=True)
        ]
        models.sort(key=lambda model: bic_gaps[model.model].size)
        yield ComparedCell(
            levels=cells[0].levels, participants=cells[0].participants, models=models
        )


def _format_gap(gap: Gap | None) -> str:
    return format_with_error(gap.size, gap.standard_error, ",.1f") if gap else MISSING_CELL


def _build_cell_tables(ranking: ModelRanking) -> tuple[Table, ...]:
    if not ranking.groups:
        return ()
    note = "In brackets, the distance from the cell's best model ± its error over participants."

    def build_table(title: str, score_name: str, gap_name: str) -> Table:
        def format_score(model: ModelInCell) -> str:
            score, gap = getattr(model.score, score_name), getattr(model, gap_name)
            return f"{score:,.0f} ({_format_gap(gap)})" if gap else MISSING_CELL

        return ranking.build_cell_table(title, format_score, note)

    tables = [build_table("BIC by cell", "bic", "bic_gap")]
    if any(model.held_out_gap for cell in ranking.groups for model in cell.models):
        title = "Held-out log likelihood by cell"
        tables.append(build_table(title, "held_out_log_likelihood", "held_out_gap"))
    return tuple(tables)


def _describe_cell_winners(cells: Sequence[ComparedCell], best_label: str) -> Iterator[str]:
    for cell in cells:
        gap = next(model.bic_gap for model in cell.models if model.model == best_label)
        if gap and not _is_insignificant(gap):
            yield (
                f"For {format_levels(cell.levels)}, {cell.models[0].model} has a lower BIC than "
                f"{best_label}, by {_format_gap(gap)}."
            )


def _is_insignificant(gap: Gap) -> bool:
    return gap.size <= max(MIN_BIC_GAP, MIN_GAP_STANDARD_ERRORS * (gap.standard_error or 0))


def _iter_findings(
    models: Sequence[ComparedModel],
    tied_labels: Sequence[str],
    results: Mapping[str, LikelihoodResult],
    cells: Sequence[ComparedCell],
) -> Iterator[str]:
    best, baseline = models[0], results[models[0].model].baseline
    if not (best.score and baseline):
        return
    tie_clause = (
        f", but can't be told apart from {join_names(tied_labels[1:])}"
        if len(tied_labels) > 1
        else ""
    )
    yield f"{best.model} has the lowest BIC{tie_clause}."
    yield from _describe_cell_winners(cells, best.model)
    if best.score.bic >= baseline.bic:
        yield "No model has a lower BIC than the no-learning baseline."
    for model in models[1:]:
        if model.held_out_gap and model.held_out_gap.size == 0:
            gap = best.held_out_gap
            is_significant = not gap or gap.size > MIN_GAP_STANDARD_ERRORS * (
                gap.standard_error or 0
            )
            caveat = f", but by under {MIN_GAP_STANDARD_ERRORS:g} standard errors over {best.model}"
            yield (
                f"{model.model} predicts the held-out blocks best"
                f"{'' if is_significant else caveat}."
            )
    for label, result in results.items():
        study, human, predicted = result.study, result.human, result.predicted
        if human and predicted and (mismatches := find_missed_statistics(study, human, predicted)):
            yield f"Simulated from its fits, {label} misses {join_names(mismatches)}."
        yield from describe_held_out_failures(study, result.fits)
        yield from describe_local_maxima(study, result.fits)
