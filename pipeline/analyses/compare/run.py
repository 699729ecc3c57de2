"""Fit each model as a nested run, and rank the fits by their method's rule."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from catfit.analyses.compare.result import ComparisonResult
from catfit.analyses.models import compute_identities, resolve_for_models
from catfit.config.reading import (
    ModelSource,
    Overrides,
    StudySource,
    override_conditions,
    read_study,
)
from catfit.config.references import find_sample_reference
from catfit.execution.executor import Executor
from catfit.execution.options import OutputLocation, RunOptions
from catfit.execution.run import Run, open_run, read_result
from catfit.fitting.findings import describe_criterion
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.results import ComparedModel, ModelFit, SearchResult
from catfit.fitting.run import run_fit
from catfit.models.core.columns import Row
from catfit.models.registry import PAPER_MODELS
from catfit.storage.run_directory import CorruptFileError, RunDirectory


def compare(
    study: StudySource = None,
    *,
    models: Sequence[ModelSource] | None = None,
    data: Any = None,
    by: str | Sequence[str] | None = None,
    vary: str | Sequence[str] | None = None,
    out: OutputLocation = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
    **overrides: Unpack[Overrides],
) -> ComparisonResult:
    """Fit several models to the same data with equal budgets, and compare them.

    `models` are by default the four prototype learners. The other arguments and the errors are
    those of `fit`.
    """
    options = RunOptions(out, overwrite, workers, address, progress)
    names = PAPER_MODELS if models is None else models
    user_study = override_conditions(read_study(study, vary=vary, **overrides), by)
    resolved_studies = resolve_for_models(user_study, names, data)
    with open_run("compare", compute_identities(resolved_studies), options) as run:
        stored = run.load_result(ComparisonResult)
        if stored and not any(
            _is_fit_stale(run, resolved) for resolved in resolved_studies.values()
        ):
            return run.reuse_result(stored)
        return run.compute_result(partial(_fit_and_compare, resolved_studies, run))


def _get_fit_directory(resolved: ResolvedStudy) -> Path:
    return Path("fits", resolved.directory_name)


def _is_fit_stale(run: Run, resolved: ResolvedStudy) -> bool:
    """Return whether a nested fit needs repair. A deleted fit leaves the comparison valid."""
    name = _get_fit_directory(resolved).as_posix()
    directory = RunDirectory(run.directory.files.get_subdirectory_location(name))
    try:
        stored = read_result(directory, [resolved.method.result_type])
    except CorruptFileError:
        return True
    return stored is not None and not resolved.method.has_current_tables(resolved, stored)


def _fit_and_compare(
    resolved_studies: Mapping[str, ResolvedStudy], run: Run, executor: Executor
) -> ComparisonResult:
    fits = {}
    for label, resolved in resolved_studies.items():
        directory = _get_fit_directory(resolved)
        fit_result = run_fit(resolved, run.get_nested_options(directory.as_posix()))
        fits[label] = ModelFit(resolved, fit_result, directory)
    ranking = next(iter(resolved_studies.values())).method.rank_models(fits, executor)

    first_result: SearchResult = next(iter(fits.values())).result
    reference, targets = find_sample_reference(first_result.study), first_result.study.targets
    human = first_result.human.statistics if first_result.human else reference.human
    human_errors = first_result.human.standard_errors if first_result.human else {}
    failures = [
        f"{model.model} could not be fitted: see its run."
        for model in ranking.models
        if model.loss is None
    ]
    result = ComparisonResult(
        **dict(ranking)
        | {"findings": [*failures, *ranking.findings, *describe_criterion(first_result.study)]},
        studies={label: fit.result.study for label, fit in fits.items()},
        data=first_result.data,
        human={**human, **{name: target.value for name, target in targets.items()}},
        human_errors={**human_errors, **{name: t.tolerance for name, t in targets.items()}},
        directions=reference.directions,
    )
    run.directory.write_rows("models", list(map(_build_model_row, result.models)))
    run.directory.write_rows("statistics", list(_iter_statistic_rows(result)))
    return result


def _build_model_row(model: ComparedModel) -> Row:
    return {
        "model": model.model,
        "loss": model.loss,
        **{f"acceptable_at_{factor}": is_met for factor, is_met in model.acceptable_at.items()},
        **dict(model.score or ()),
    }


def _iter_statistic_rows(result: ComparisonResult) -> Iterator[Row]:
    for model in result.models:
        if not (predicted := model.predicted):
            continue
        for name, value in predicted.statistics.items():
            span = model.spans.get(name)
            yield {
                "model": model.model,
                "statistic": name,
                "fitted": name in result.study.targets,
                "human": result.human.get(name),
                "value": value,
                "standard_error": predicted.standard_errors[name],
                "acceptable_low": span.low if span else None,
                "acceptable_high": span.high if span else None,
            }
