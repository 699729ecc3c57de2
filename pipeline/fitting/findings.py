"""Findings and sentences that every fit method uses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from catfit.config.cell_names import strip_cell
from catfit.config.study import Study
from catfit.fitting.problem import build_space
from catfit.models.core.estimates import MIN_STANDARD_ERROR
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.results import Summary

Z_THRESHOLD = 3.0  # standard errors, beyond which a difference is reported
_BOUND_MARGIN = 0.02  # of a range, on the scale searched


def find_bounds_reached(study: Study, parameters: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yield the name of each free parameter that is at a bound, and a phrase for that bound."""
    space = build_space(study)
    point = space.to_unit(np.array([parameters[name] for name in space.names]))
    for name, position in zip(space.names, point, strict=True):
        if min(position, 1 - position) < _BOUND_MARGIN:
            side, bound = ("lower", "upper")[round(position)], study.ranges[name][round(position)]
            yield name, f"the {side} bound of its range ({bound:g})"


def find_missed_statistics(study: Study, human: Summary, simulated: Summary) -> list[str]:
    """Return a phrase for each unfitted statistic that differs by more than its errors explain.

    A statistic that differs in several cells gets a single phrase.
    """
    paradigm, phrases = get_paradigm(study), defaultdict[str, list[str]](list)
    for name, human_value in human.statistics.items():
        value, human_error = simulated.statistics.get(name), human.standard_errors[name] or 0
        is_prediction = name not in study.targets and not paradigm.is_control(name)
        if value is None or human_value is None or human_error <= MIN_STANDARD_ERROR:
            continue
        error = np.hypot(human_error, simulated.standard_errors.get(name) or 0)
        if is_prediction and abs(value - human_value) > Z_THRESHOLD * error:
            phrases[strip_cell(name)].append(f"{name} ({value:z.3f} for {human_value:z.3f})")
    return [
        texts[0] if len(texts) == 1 else f"{name} (in {len(texts)} cells)"
        for name, texts in phrases.items()
    ]


def describe_criterion(study: Study) -> list[str]:
    """Return a finding if the study carries a criterion forward, which only `describe` does."""
    if not (study.data and study.data.criterion and study.data.criterion.carry_forward):
        return []
    return [
        "data.criterion.carry_forward applies only to describe. Here, human and simulated values "
        "rest on the recorded trials alone, so late blocks hold only the slower learners."
    ]


def describe_sampler(study: Study) -> str:
    """Return a sentence on the sampler and its budget."""
    search = study.search
    unit = "local optimisations" if search.sampler == "gradient" else "candidates"
    return (
        f"The {search.sampler} sampler ran {search.starts} starts of {search.candidates:,} "
        f"{unit} with seed {study.seed}."
    )
