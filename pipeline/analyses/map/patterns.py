"""Qualitative patterns: conditions on statistics that hold beyond Monte Carlo error."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.stats import t

from catfit.errors import InputError, require_known
from catfit.models.core.estimates import COARSE_GROUP_COUNT, Array
from catfit.paradigms.ordered.paradigm import NO_PUSH_CONDITION
from catfit.search.objective import Evaluation

FALSE_POSITIVE_RATE = 0.001
# In standard errors, each of which is estimated from `COARSE_GROUP_COUNT` groups of replications.
MARGIN_THRESHOLD = float(t.ppf(1 - FALSE_POSITIVE_RATE, COARSE_GROUP_COUNT - 1))
# Prevents rounding error in a constant statistic from exceeding `MARGIN_THRESHOLD`.
_MIN_STANDARD_ERROR = 1e-7


class Inequality(NamedTuple):
    """Each operand is a statistic's name or a number."""

    larger: str | float
    smaller: str | float


class PatternSet:
    """A paradigm's built-in patterns, followed by the user's.

    Args:
        built_in: Conditions by pattern name. `NO_PUSH_CONDITION` is the absence of the patterns
            `push` and `opposite`.
        custom: The user's conditions by pattern name.
        statistic_names: The statistics that a condition may use.

    Raises:
        InputError: There is no pattern, or a custom one is invalid.
    """

    def __init__(
        self,
        built_in: Mapping[str, str],
        custom: Mapping[str, str],
        statistic_names: Collection[str],
    ) -> None:
        if conflicts := built_in.keys() & custom.keys():
            raise InputError(f"pattern name {min(conflicts)!r} conflicts with a built-in pattern")
        self.conditions = {**built_in, **custom}
        if not self.conditions:
            raise InputError("this model has no built-in patterns; define them under [patterns]")
        self.absence_patterns = [name for name in built_in if built_in[name] == NO_PUSH_CONDITION]
        self._inequalities = {
            name: _parse_condition(name, condition, statistic_names)
            for name, condition in self.conditions.items()
            if name not in self.absence_patterns
        }

    def list_statistics(self, *patterns: str) -> list[str]:
        """Return the statistics that these patterns depend on; by default, all patterns."""
        names = (
            "push" if name in self.absence_patterns else name
            for name in patterns or self.conditions
        )
        operands = (
            operand
            for name in names
            for inequality in self._inequalities[name]
            for operand in inequality
        )
        return list(dict.fromkeys(operand for operand in operands if isinstance(operand, str)))

    def compute_margins(self, evaluation: Evaluation, replication_count: int) -> dict[str, Array]:
        """Return each pattern's minimum margin over its inequalities, in standard errors.

        A pattern is present above `MARGIN_THRESHOLD`. It is absent below `-MARGIN_THRESHOLD`, and
        where the margin is NaN because the candidate diverged.
        """
        margins = {
            name: np.min(
                [
                    _compute_margin(inequality, evaluation, replication_count)
                    for inequality in inequalities
                ],
                0,
            )
            for name, inequalities in self._inequalities.items()
        }
        for name in self.absence_patterns:
            largest = np.maximum(margins["push"], margins["opposite"])
            mirrored = 2 * MARGIN_THRESHOLD + 1e-9 - largest
            margins[name] = np.where(largest <= MARGIN_THRESHOLD, mirrored, -np.inf)
        has_diverged = evaluation.divergence_counts > 0
        return {name: np.where(has_diverged, np.nan, margins[name]) for name in self.conditions}


def _parse_condition(
    name: str, condition: str, statistic_names: Collection[str]
) -> list[Inequality]:
    def parse_operand(token: str) -> str | float:
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", token):
            return float(token)
        require_known(token, statistic_names, f"statistic in the pattern {name}")
        return token

    inequalities = []
    for clause in re.split(r"(?i)\sand\s", condition):
        if not (match := re.fullmatch(r"\s*([^\s<>=]+)\s*([<>])\s*([^\s<>=]+)\s*", clause)):
            raise InputError(
                f"the pattern {name} must use < or >, as in 'push_slope < -0.02 and "
                f"sd_first_half > sd_second_half', not {condition[:200]!r}"
            )
        left, right = parse_operand(match[1]), parse_operand(match[3])
        if not (isinstance(left, str) or isinstance(right, str)):
            raise InputError(f"the pattern {name} compares two numbers")
        inequalities.append(Inequality(left, right) if match[2] == ">" else Inequality(right, left))
    return inequalities


def _compute_margin(
    inequality: Inequality, evaluation: Evaluation, replication_count: int
) -> Array:
    """Two statistics are treated as independent, which is conservative if they covary."""
    statistics = evaluation.statistics
    larger, smaller = (
        statistics[operand] if isinstance(operand, str) else operand for operand in inequality
    )
    # A proportion at 0 or 1 has no sample variance, although a rare event may be unobserved.
    boundary_error = -np.log(FALSE_POSITIVE_RATE) / MARGIN_THRESHOLD / replication_count
    variance = np.zeros(len(evaluation.loss))
    for name in (operand for operand in inequality if isinstance(operand, str)):
        errors, is_at_boundary = evaluation.standard_errors[name], np.isin(statistics[name], (0, 1))
        variance += np.where(is_at_boundary & (errors == 0), boundary_error, errors) ** 2
    return np.asarray((larger - smaller) / np.maximum(np.sqrt(variance), _MIN_STANDARD_ERROR))
