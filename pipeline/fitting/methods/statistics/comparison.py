"""Compare models that were fitted to the same targets."""

import math
from collections.abc import Iterator, Mapping, Sequence

from catfit.config.references import find_sample_reference
from catfit.config.study import Study
from catfit.fitting.findings import Z_THRESHOLD
from catfit.fitting.methods.statistics.cells import describe_shared_parameters
from catfit.fitting.methods.statistics.findings import (
    describe_target_caveats,
    find_missed_predictions,
)
from catfit.fitting.methods.statistics.loss import compute_residuals_by_name
from catfit.fitting.methods.statistics.result import BestFit, FitResult
from catfit.fitting.results import (
    ComparedCell,
    ComparedModel,
    ModelFit,
    ModelInCell,
    ModelRanking,
    ScoreDisplay,
)
from catfit.reporting.document import MISSING_CELL, format_number, join_names
from catfit.reporting.results import Summary
from catfit.search.history import rank_finalists

TOLERANCE_MULTIPLES = (1, 2, 4)
_DIRECTION_SIGNS = {"negative": -1, "positive": 1}
_CAPTION = (
    "Each model's best fit (dot), and the range over its acceptable fits (bar). The black line is "
    "the human value, and the band two tolerances or standard errors. Where only the human "
    "direction is known, that side of zero is shaded. Statistics with a star were fitted."
)


def rank_by_targets(fits: Mapping[str, ModelFit]) -> ModelRanking:
    """Return the comparison of fits by their loss."""
    models = [_summarize_model(label, fit) for label, fit in fits.items()]
    models.sort(key=lambda model: math.inf if model.loss is None else model.loss)
    acceptable = [model.model for model in models if model.acceptable_at.get(1)]
    results = {label: fit.result for label, fit in fits.items()}
    return ModelRanking(
        models=models,
        indistinguishable=acceptable if len(acceptable) > 1 else [],
        baseline=None,
        findings=list(_iter_findings(models, acceptable, results)),
        groups=_compare_cells(results),
    )


def display_losses(ranking: ModelRanking) -> ScoreDisplay:
    """Return each model's loss, and the tolerances at which it is acceptable."""
    models, labels = ranking.models, {True: "yes", False: "no", None: MISSING_CELL}
    rows = [("loss", *(format_number(model.loss, ".3g") for model in models))]
    rows += [
        (
            f"acceptable at {multiple}× tolerances",
            *(labels[model.acceptable_at.get(multiple)] for model in models),
        )
        for multiple in models[0].acceptable_at
    ]
    return ScoreDisplay(
        rows,
        table_note="* Fitted; the others are predictions. Brackets hold the range over the "
        "acceptable fits found.",
        methods=[],
        figure_name="fit_and_predictions",
        caption=_CAPTION,
        panel_title="loss",
        bars=[(model.loss, None) for model in models],
        cell_tables=(ranking.build_cell_table("Loss by cell", lambda model: f"{model.loss:.3g}"),)
        if ranking.groups
        else (),
    )


def _compare_cells(results: Mapping[str, FitResult]) -> list[ComparedCell]:
    cells_by_model = {label: result.groups for label, result in results.items() if result.groups}
    compared_cells = []
    for cells in zip(*cells_by_model.values(), strict=True):
        models = [
            ModelInCell(model=label, loss=cell.loss)
            for label, cell in zip(cells_by_model, cells, strict=True)
        ]
        models.sort(key=lambda model: model.loss)
        compared_cells.append(
            ComparedCell(levels=cells[0].levels, participants=cells[0].participants, models=models)
        )
    return compared_cells


def _summarize_model(label: str, fit: ModelFit) -> ComparedModel:
    result: FitResult = fit.result
    study, best = result.study, result.best
    if not best:
        return ComparedModel(
            model=label, folder=fit.directory, loss=None, parameters={}, predicted=None
        )
    finalists = rank_finalists(result.exclude_failed(result.table("finalists").to_pylist()))
    min_distance = min(
        max(map(abs, compute_residuals_by_name(study, statistics).values()))
        for statistics in (best.statistics, *finalists)
    )
    limit, residuals = (
        study.search.acceptable_within,
        compute_residuals_by_name(study, best.statistics),
    )
    multiples = TOLERANCE_MULTIPLES[:1] if study.has_measured_tolerances else TOLERANCE_MULTIPLES
    return ComparedModel(
        model=label,
        folder=fit.directory,
        loss=best.loss,
        parameters=best.parameters,
        predicted=Summary(**{name: getattr(best, name) for name in Summary.model_fields}),
        missed=[name for name, residual in residuals.items() if abs(residual) > limit],
        acceptable_at={multiple: min_distance <= multiple * limit for multiple in multiples},
        spans=result.acceptable.statistics,
    )


def _iter_findings(
    models: Sequence[ComparedModel], acceptable: Sequence[str], results: Mapping[str, FitResult]
) -> Iterator[str]:
    undetermined = [label for label in results if results[label].verdict == "undetermined"]
    if len(acceptable) > 1:
        yield f"The targets can't tell {join_names(acceptable)} apart: each has acceptable fits."
    elif acceptable and not undetermined:
        yield f"Only {acceptable[0]} has acceptable fits."
    yield from (results[label].findings[0] for label in undetermined)
    for model in models:
        if model.loss is not None and model.model not in (*acceptable, *undetermined):
            multiples = [multiple for multiple, is_met in model.acceptable_at.items() if is_met]
            remark = (
                f" It is acceptable at {multiples[0]} times the tolerances." if multiples else ""
            )
            yield f"{model.model} misses {join_names(model.missed)}.{remark}"
    for label in acceptable:
        study, best = results[label].study, results[label].best
        assert best
        missed = find_missed_predictions(study, best, results[label].human)
        if missed := [*missed, *_find_wrong_directions(study, best)]:
            yield f"Of what was not fitted, the best fit of {label} misses {join_names(missed)}."
    if varied := [
        f"{join_names(result.study.vary)} in {label}"
        for label, result in results.items()
        if result.study.vary
    ]:
        yield f"The cells share every parameter but {'; '.join(varied)}."
    else:
        yield from describe_shared_parameters(next(iter(results.values())).study)
    yield from describe_target_caveats(next(iter(results.values())).study)
    yield "The loss takes no account of how flexible a model is; catfit recover shows that."


def _find_wrong_directions(study: Study, best: BestFit) -> Iterator[str]:
    for name, direction in find_sample_reference(study).directions.items():
        value, error = best.statistics.get(name), best.standard_errors.get(name) or 0
        sign = _DIRECTION_SIGNS.get(direction)
        if not sign or value is None or name in study.targets:
            continue
        if sign * value <= Z_THRESHOLD * error:
            yield f"{name} ({value:z.3f}, {direction} in people)"
