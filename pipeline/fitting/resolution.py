"""Turn a user's study into a resolved one: its method, ranges, fixed values and budget."""

from typing import Any

from catfit.config.reading import StudySource, read_study
from catfit.config.study import Search, Study
from catfit.errors import InputError, require_known
from catfit.fitting.method import FitMethod
from catfit.fitting.methods.registry import METHODS, find_requested_method
from catfit.fitting.problem import Problem
from catfit.fitting.resolved import ResolvedStudy
from catfit.models.core.parameters import Parameter, Scale
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import BoundStudy, bind_study

# Columns of a run's tables, which no parameter or statistic may be named after.
_RESERVED_COLUMNS = """
    acceptable energy fit_id held_at log_evidence loss number participant profiled replication
    replications runaways search_loss start status
"""


def load_study(source: StudySource = None, *, data: Any = None, **overrides: Any) -> Study:
    """Return the validated study, with every default written out.

    Args:
        source: A TOML file, a mapping with its keys, a `Study`, or None for the default study.
        data: A table of trials, as a path or a DataFrame, in place of the study's.
        **overrides: Keys of the study.

    Raises:
        InputError: A setting, the model or the table is invalid.
    """
    return resolve_study(read_study(source, **overrides), data).study


def resolve_study(study: Study, table: Any = None, needs_targets: bool = True) -> ResolvedStudy:
    """Validate `study` for a fit, and write out its defaults.

    Args:
        study: The user's settings.
        table: A path or an in-memory table, which replaces the study's data file.
        needs_targets: Whether a study without any possible targets is an error.

    Raises:
        InputError: A setting, the model or the table is invalid.
    """
    method = find_requested_method(study)
    bound = bind_study(study, table, with_bins=bool(method and method.needs_response_bins))
    method = method or METHODS[bound.paradigm.default_method]
    method.validate_study(bound)
    bound = method.bind_conditions(bound)
    parameter_settings = _resolve_parameters(bound, method)
    _validate_column_names(bound.model, method)
    default_budget = method.get_default_budget(bound, len(parameter_settings["ranges"]))
    complete_study = bound.study.derive(
        method=method.name,
        search=Search.parse(dict(Search()) | default_budget | study.search.get_explicit_values()),
        **parameter_settings,
        **method.resolve_settings(bound, needs_targets),
    )
    resolved = ResolvedStudy(
        complete_study, bound.paradigm, bound.model, bound.dataset, bound.describe_trials, method
    )
    if bound.model.code.plugins:
        _validate_plugins(resolved.build_problem())
    return resolved


def _resolve_parameters(bound: BoundStudy, method: FitMethod) -> dict[str, Any]:
    """Return the keys `ranges`, `scales` and `fixed`."""
    study, model = bound.study, bound.model
    _validate_ranges(study, model)

    def select_free(extra_names: set[str]) -> list[Parameter]:
        return [
            parameter
            for parameter in model.spec.parameters
            if parameter.name in study.ranges
            or (
                (parameter.searched or parameter.name in extra_names)
                and parameter.name not in {*study.fixed, *model.inactive_parameters}
            )
        ]

    extra_names = model.extra_free_parameters
    redundant_names = {parameter.replaces for parameter in select_free(extra_names)}
    free = select_free(extra_names | (method.get_extra_free_parameters(model) - redundant_names))
    ranges = {p.name: study.ranges.get(p.name, (p.low, p.high)) for p in free}
    fixed = model.resolve_fixed_values(study.fixed, ranges)
    if not ranges:
        raise InputError("every parameter is fixed, so nothing can be searched; give one a range")
    # A range above 0 is logarithmic by default, so only linear overrides are recorded.
    scales: dict[str, Scale] = {p.name: "linear" for p in free if p.scale == "linear" and p.low > 0}
    for name, scale in (study.scales or {}).items():
        require_known(name, ranges, "free parameter in [scales]")
        if scale == "log" and ranges[name][0] <= 0:
            raise InputError(f"scales.{name}: a log scale needs a range whose low is above 0")
        scales[name] = scale
    return {"ranges": ranges, "scales": scales or None, "fixed": fixed}


def _validate_ranges(study: Study, model: BoundModel) -> None:
    for name, (low, high) in study.ranges.items():
        require_known(name, model.spec.parameter_names, f"parameter of {model.spec.name}")
        if name in model.inactive_parameters:
            raise InputError(f"{name} is not searched in this task and design; remove its range")
        if name in study.fixed:
            raise InputError(f"{name} has both a range and a fixed value; keep one")
        if low >= high:
            raise InputError(f"ranges.{name}: low ({low:g}) must be less than high ({high:g})")
        for bound in (low, high):
            model.spec.resolve_values({name: bound})


def _validate_column_names(model: BoundModel, method: FitMethod) -> None:
    """Reject a parameter or statistic whose column would overwrite another in a run's tables."""
    reserved = (*_RESERVED_COLUMNS.split(), *method.reserved_columns)
    owners = dict.fromkeys(reserved, "a column of the run's tables")
    owners |= {f"{name}_se": f"the standard error of {name!r}" for name in model.statistics}
    for kind, names in (("parameter", model.spec.parameter_names), ("statistic", model.statistics)):
        for name in names:
            if name in owners:
                raise InputError(f"{kind} name {name!r} conflicts with {owners[name]}; rename it")
            owners[name] = f"the {kind} {name!r}"


def _validate_plugins(problem: Problem[Any]) -> None:
    code, centre = problem.model.code, (problem.space.low + problem.space.high)[None] / 2
    with code.translate_errors():
        objective = problem.objective
        code.validate_estimator(objective.estimator, objective.expand_candidates(centre)[0])
