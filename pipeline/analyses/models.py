"""One study for several models."""

from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

from pydantic import Field

from catfit.config.cell_names import strip_cell
from catfit.config.data import DataReport
from catfit.config.identity import compute_identity
from catfit.config.reading import ModelSource, read_study
from catfit.config.study import Study
from catfit.errors import InputError
from catfit.fitting.resolution import resolve_study
from catfit.fitting.resolved import ResolvedStudy
from catfit.paradigms.binding import bind_study
from catfit.reporting.results import RunResult

MAX_MODELS = 50


class MultiModelResult(RunResult):
    """`studies` maps each model label to its resolved study."""

    studies: dict[str, Study] = Field(repr=False)
    data: DataReport | None = Field(None, repr=False)

    @property
    def study(self) -> Study:
        """The first study, for the settings that all models share."""
        return next(iter(self.studies.values()))


def resolve_for_models(
    study: Study, models: Sequence[ModelSource] | None, table: Any, needs_targets: bool = True
) -> dict[str, ResolvedStudy]:
    """Return a resolved study by model label, all with the largest of their budgets.

    A range, scale, fixed value or entry of `vary` applies to the models that have that parameter.

    Args:
        models: Their names or objects, or None for the study's model alone.
        table: See `resolve_study`, also for `needs_targets`.

    Raises:
        InputError: The study is invalid for a model, or the models cannot be compared.
    """
    if models is None:
        studies = [study]
    elif (
        isinstance(models, str)
        or not isinstance(models, Sized)
        or not 1 <= len(models) <= MAX_MODELS
    ):
        raise InputError(f"models must be a list of 1 to {MAX_MODELS} names")
    else:
        studies = [_select_parameters(read_study(study, model=name), table) for name in models]
    used_names = {name for selected in studies for name in _get_parameter_names(selected)}
    for name in _get_parameter_names(study):
        if name not in used_names:
            raise InputError(f"none of these models has a parameter {name!r} in this task")
    resolved_studies = []
    for selected in studies:
        try:
            resolved_studies.append(resolve_study(selected, table, needs_targets))
        except InputError as error:
            prefix = f"for {selected.label}: " if len(studies) > 1 else ""
            raise InputError(f"{prefix}{error}") from None
    _validate_comparable(resolved_studies)
    budgets = (resolved.study.search for resolved in resolved_studies)
    budget = max(budgets, key=lambda search: search.candidates)
    return {
        resolved.study.label: replace(resolved, study=resolved.study.derive(search=budget))
        for resolved in resolved_studies
    }


def reject_conditions(study: Study, command: str) -> None:
    """Raise an `InputError` if the study has conditions, which `command` would have to ignore."""
    if study.conditions:
        raise InputError(
            f"{command} does not analyse conditions; remove data.by and any vary, and to analyse "
            "one condition select it with data.keep"
        )


def compute_identities(resolved_studies: Mapping[str, ResolvedStudy]) -> dict[str, Any]:
    """Return each model's identity, by the name of its subdirectory."""
    return {
        resolved.directory_name: compute_identity(resolved.study)
        for resolved in resolved_studies.values()
    }


def _get_parameter_names(study: Study) -> list[str]:
    names = *study.ranges, *study.fixed, *(study.scales or ()), *(study.vary or ())
    return list(map(strip_cell, names))


def _select_parameters(study: Study, table: Any) -> Study:
    """Return the study without the parameters that its model lacks."""
    if not _get_parameter_names(study):
        return study
    bound = bind_study(study.derive(ranges={}, fixed={}, vary=None), table)
    names = bound.paradigm.select_parameter_names(bound.model, _get_parameter_names(study))
    inactive_names = bound.model.inactive_parameters
    active_names = {name for name in names if not inactive_names & {name, name.rpartition("_")[0]}}

    def select(section: Mapping[str, Any], kept_names: set[str]) -> dict[str, Any]:
        return {name: value for name, value in section.items() if strip_cell(name) in kept_names}

    return study.derive(
        ranges=select(study.ranges, active_names),
        scales=select(study.scales or {}, active_names) or None,
        fixed=select(study.fixed, names),
        vary=[name for name in study.vary or () if name in active_names] or None,
    )


def _validate_comparable(resolved_studies: Sequence[ResolvedStudy]) -> None:
    directory_names = [resolved.directory_name for resolved in resolved_studies]
    for names in (directory_names, [resolved.study.label for resolved in resolved_studies]):
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"two of these models have the same name, {name}; rename one")
    targets = resolved_studies[0].study.targets
    if any(resolved.study.targets != targets for resolved in resolved_studies):
        raise InputError("these models would be fitted to different targets; give [targets]")
