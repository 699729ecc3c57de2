"""Validate a recovery study's arguments, and run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Unpack

import numpy as np
from pydantic import BeforeValidator, Field

from catfit.analyses.models import compute_identities, reject_conditions, resolve_for_models
from catfit.analyses.recover.refits import RecoveryPlan, run_recovery
from catfit.analyses.recover.result import RecoveryResult
from catfit.config.base import LOWER_CASE, Settings, to_list
from catfit.config.reading import ModelSource, Overrides, StudySource, read_study
from catfit.config.references import find_sample_reference
from catfit.config.study import Search
from catfit.errors import CatfitError, InputError, require_known
from catfit.execution.executor import Executor
from catfit.execution.options import OutputLocation, RunOptions
from catfit.execution.run import Run, open_run
from catfit.fitting.coordinator import validate_search_size
from catfit.fitting.findings import describe_criterion
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.run import run_fit
from catfit.fitting.uncertainty.result import resolve_level
from catfit.models.core.estimates import Array
from catfit.reporting.document import format_range

MAX_FITS = 100_000
# There are many fits, so each has at most this budget, unless the study sets one.
_MAX_DEFAULT_BUDGET = {"starts": 6, "finalists": 1, "finalist_replications": 1024}


class _Arguments(Settings):
    data_sets: Annotated[int, Field(ge=1, le=MAX_FITS)]
    participants: Annotated[
        list[Annotated[int, Field(ge=1, le=10_000)]], BeforeValidator(to_list), Field(min_length=1)
    ]
    truth: Annotated[Literal["ranges", "fitted"], LOWER_CASE]
    true: dict[
        str, Annotated[list[Any], BeforeValidator(to_list), Field(min_length=1, max_length=2)]
    ]


def recover(
    study: StudySource = None,
    *,
    models: Sequence[ModelSource] | None = None,
    data_sets: int = 100,
    participants: int | Sequence[int] | None = None,
    truth: str = "ranges",
    true: Mapping[str, Any] | None = None,
    uncertainty: bool | None = None,
    level: float | None = None,
    data: Any = None,
    out: OutputLocation = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
    **overrides: Unpack[Overrides],
) -> RecoveryResult:
    """Fit each model to experiments that are simulated from each model.

    The other arguments and the errors are those of `fit`.

    Args:
        models: By default, the study's model.
        data_sets: The number of experiments from each model, at each size.
        participants: One size or several; by default the real experiment's.
        truth: Whether true parameters come from the "ranges", or as "fitted" to the real data.
        true: For some parameters, a true value or a (low, high) instead.
    """
    options = RunOptions(out, overwrite, workers, address, progress)
    level, user_study = resolve_level(uncertainty, level), read_study(study, **overrides)
    reject_conditions(user_study, "recover")
    real_studies = resolve_for_models(user_study, models, data)
    first_study = next(iter(real_studies.values()))
    _validate_single_problem(first_study)
    arguments = _Arguments.parse(
        {
            "data_sets": data_sets,
            "participants": _get_real_size(first_study) if participants is None else participants,
            "truth": truth,
            "true": dict(true or {}),
        }
    )
    plan = RecoveryPlan(
        arguments.data_sets,
        sorted(set(arguments.participants)),
        _resolve_true_ranges(arguments.true, real_studies),
        {},
        level,
    )
    budget = _derive_refit_budget(first_study, user_study.search, plan.participant_counts[-1])
    _validate_size(plan, first_study, len(real_studies), budget)
    refit_studies = {
        label: replace(resolved, study=resolved.study.derive(search=budget))
        for label, resolved in real_studies.items()
    }
    identity = {
        "models": compute_identities(real_studies),
        "search": budget.model_dump(),
        **arguments.model_dump(include={"data_sets", "truth"}),
        "participants": plan.participant_counts,
        "true": {name: list(bounds) for name, bounds in plan.true_ranges.items()},
    }
    fitted_studies = real_studies if arguments.truth == "fitted" else {}

    with open_run("recover", identity, options) as run:
        if (stored := run.load_result(RecoveryResult)) and level in (None, stored.level):
            return run.reuse_result(stored)

        def compute(executor: Executor) -> RecoveryResult:
            pools = {
                label: _fit_real_data(real_study, run)
                for label, real_study in fitted_studies.items()
            }
            result = run_recovery(refit_studies, plan._replace(pools=pools), run, executor)
            return result.add_findings(describe_criterion(user_study))

        return run.compute_result(compute)


def _validate_single_problem(resolved: ResolvedStudy) -> None:
    """A simulated participant does one problem, so sample sizes would not count people."""
    person_count, sequence_count = resolved.person_count, len(resolved.participants)
    if person_count < sequence_count:
        raise InputError(
            f"recover simulates one problem for each participant, but here {person_count:,} "
            f"did {sequence_count:,}; select one problem with data.keep"
        )


def _get_real_size(resolved: ResolvedStudy) -> int:
    if size := resolved.person_count or find_sample_reference(resolved.study).participants:
        return size
    raise InputError("participants is missing: give the sample size with --participants")


def _resolve_true_ranges(
    true_values: Mapping[str, list[Any]], resolved_studies: Mapping[str, ResolvedStudy]
) -> dict[str, tuple[float, float]]:
    free_names = [name for resolved in resolved_studies.values() for name in resolved.study.ranges]
    for name in true_values:
        require_known(name, dict.fromkeys(free_names), "free parameter")
    true_ranges = {}
    for resolved in resolved_studies.values():
        spec, ranges = resolved.model.spec, resolved.study.ranges
        for name in (name for name in true_values if name in ranges):
            bounds = true_values[name][0], true_values[name][-1]
            low, high = (float(spec.resolve_values({name: bound})[name]) for bound in bounds)
            if not ranges[name][0] <= low <= high <= ranges[name][1]:
                raise InputError(
                    f"true.{name}: low must not exceed high, and both must lie within the range "
                    f"searched for {spec.name}, {format_range(ranges[name])}"
                )
            true_ranges[name] = low, high
    return true_ranges


def _derive_refit_budget(resolved: ResolvedStudy, user_budget: Search, max_size: int) -> Search:
    budget = resolved.study.search
    defaults = {key: min(limit, getattr(budget, key)) for key, limit in _MAX_DEFAULT_BUDGET.items()}
    defaults |= resolved.method.get_recovery_budget(budget, max_size)
    return budget.derive(**defaults | user_budget.get_explicit_values())


def _validate_size(
    plan: RecoveryPlan, resolved: ResolvedStudy, model_count: int, budget: Search
) -> None:
    sizes = plan.get_simulated_sizes(resolved.study)
    if (fit_count := plan.data_set_count * len(sizes) * model_count**2) > MAX_FITS:
        raise InputError(f"{fit_count:,} fits exceed the limit of {MAX_FITS:,}")
    resolved.method.validate_recovery(resolved.model, sizes, plan.data_set_count * model_count)
    validate_search_size(fit_count, budget)


def _fit_real_data(resolved: ResolvedStudy, run: Run) -> Array:
    """Return the acceptable fits, or else the best of each fit, as (fits, free parameters)."""
    result = run_fit(resolved, run.get_nested_options(f"real/{resolved.directory_name}"))
    if not result.best_parameters_by_fit:
        raise CatfitError(f"the fit of {resolved.study.label} to the real data has no winner")
    acceptable = [row for row in result.table("finalists").to_pylist() if row.get("acceptable")]
    rows = acceptable or result.best_parameters_by_fit.values()
    return np.array([[row[name] for name in resolved.study.ranges] for row in rows])
