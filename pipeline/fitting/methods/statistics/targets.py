"""Choose a study's targets, and complete them from its table of trials."""

from collections.abc import Collection

import numpy as np

from catfit.config.cell_names import strip_cell
from catfit.config.references import find_design_reference, find_task_reference
from catfit.config.study import Target
from catfit.errors import InputError, require_known
from catfit.fitting.method import validate_trial_count
from catfit.models.core.estimates import MIN_STANDARD_ERROR
from catfit.models.core.statistic import Statistic
from catfit.paradigms.base import HumanStatistics
from catfit.paradigms.binding import BoundStudy


def resolve_targets(bound: BoundStudy, are_required: bool) -> dict[str, Target]:
    """Return the targets in the order of the model's statistics, with values and tolerances.

    Args:
        are_required: If false, return an empty dict if the study has no source of targets.

    Raises:
        InputError: A target is unknown, undefined in the trials, or out of bounds.
    """
    study, statistics = bound.study, bound.model.statistics
    has_source = study.targets or bound.person_count > 1
    if not (are_required or has_source or find_design_reference(study).default_targets):
        return {}
    are_explicit = "targets" in study.model_fields_set
    requested = study.targets if are_explicit else _get_default_targets(bound)
    if not requested:
        raise InputError("targets: name at least one statistic")
    human = bound.describe_trials()
    if human and study.conditions:
        requested = _expand_by_cell(requested, statistics, human)
    for name in requested:
        require_known(name, statistics, "statistic")
    targets = {
        name: _complete_target(name, statistic, requested[name], human)
        for name, statistic in statistics.items()
        if name in requested
    }
    validate_trial_count(bound.model)
    return bound.model.select_targets(targets, are_explicit)


def _get_default_targets(bound: BoundStudy) -> dict[str, Target]:
    if bound.dataset:
        return dict.fromkeys(bound.paradigm.default_targets, Target())
    if targets := find_task_reference(bound.study).default_targets:
        return targets
    raise InputError(f"there are no human values for {bound.study.task}; give [targets] or [data]")


def _expand_by_cell(
    targets: dict[str, Target], statistic_names: Collection[str], human: HumanStatistics
) -> dict[str, Target]:
    """Apply a target that names no cell to every cell in which the statistic is defined."""
    expanded: dict[str, Target] = {}
    for name in (name for name in targets if name == strip_cell(name)):
        require_known(name, dict.fromkeys(map(strip_cell, statistic_names)), "statistic")
        keys = [key for key in statistic_names if strip_cell(key) == name]
        if "value" in targets[name].model_fields_set:
            raise InputError(
                f'targets.{name}: with conditions, a value belongs to one cell; write "{keys[0]}"'
            )
        defined_keys = [key for key in keys if not np.isnan(human.values[key][0])]
        expanded |= dict.fromkeys(defined_keys or keys, targets[name])
    return expanded | {name: target for name, target in targets.items() if name != strip_cell(name)}


def _complete_target(
    name: str, statistic: Statistic, target: Target, human: HumanStatistics | None
) -> Target:
    # A measured target of a resolved study is measured again, so it matches the current data.
    explicit_fields = set() if target.measured and human else target.model_fields_set
    value, tolerance = target.value, target.tolerance
    if "value" not in explicit_fields:
        if not human:
            raise InputError(f"targets.{name}.value: is missing")
        if not statistic.is_observable or np.isnan(value := float(human.values[name][0])):
            raise InputError(f"the target {name} is undefined in these trials; choose others")
    is_measured = bool(human) and not explicit_fields & {"value", "tolerance"}
    if human and is_measured:
        tolerance = float(human.standard_errors[name][0])
        if not tolerance > MIN_STANDARD_ERROR:
            raise InputError(
                f"the bootstrap over participants gives no tolerance for {name}, since there is "
                "one participant or they all agree; give a tolerance, or fit by likelihood"
            )
    low, high = statistic.bounds
    if not low <= value <= high:
        raise InputError(f"the target {name} must lie between {low:g} and {high:g}, not {value:g}")
    return Target(value=value, tolerance=tolerance, measured=is_measured)
