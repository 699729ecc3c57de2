"""Whether Monte Carlo error makes a fit's verdict inconclusive, and the replications needed."""

import math
from collections.abc import Mapping

import numpy as np

from catfit.config.study import Study
from catfit.fitting.findings import Z_THRESHOLD
from catfit.fitting.methods.statistics.loss import compute_residuals_by_name
from catfit.fitting.methods.statistics.result import BestFit, Verdict
from catfit.models.core.estimates import Estimator
from catfit.search.objective import Evaluation

# Standard errors in tolerances: the target when replications are increased, and the maximum for a
# verdict on the report replications and on the finalist replications.
_TARGET_ERROR_RATIO, _MAX_REPORT_ERROR_RATIO, _MAX_FINALIST_ERROR_RATIO = 0.25, 0.5, 1.0
_MAX_REPLICATIONS = 2**18
_MAX_EVALUATION_NANOSECONDS = 6e9


def compute_error_ratios(study: Study, errors: Mapping[str, float | None]) -> dict[str, float]:
    """Return each target's Monte Carlo standard error in tolerances; 0 where it is undefined."""
    return {
        name: float(np.nan_to_num(errors[name] or 0)) / target.tolerance
        for name, target in study.targets.items()
    }


def compute_verdict(study: Study, best: BestFit) -> Verdict:
    """Return whether `best` meets the targets, unless Monte Carlo error could have decided that."""
    error_ratio = max(compute_error_ratios(study, best.standard_errors).values())
    if error_ratio > _MAX_REPORT_ERROR_RATIO and _is_inconclusive(
        study, best.statistics, error_ratio
    ):
        return "undetermined"
    return "met" if best.acceptable else "missed"


def compute_replication_count(study: Study, winner: Evaluation, estimator: Estimator) -> int | None:
    """Return the replications on which to refine and measure the `winner` again, or None.

    The winner was selected on the finalists' replications, so their error also limits how close
    to the targets it can be expected to lie.
    """
    budget = study.search
    values, errors = (
        {name: float(columns[name][0]) for name in study.targets}
        for columns in (winner.statistics, winner.standard_errors)
    )
    report_ratio = max(compute_error_ratios(study, errors).values())
    variance = report_ratio**2 * budget.report_replications
    finalist_ratio = math.sqrt(variance / budget.finalist_replications)
    is_precise = (
        report_ratio <= _MAX_REPORT_ERROR_RATIO and finalist_ratio <= _MAX_FINALIST_ERROR_RATIO
    )
    if is_precise or not _is_inconclusive(study, values, math.hypot(report_ratio, finalist_ratio)):
        return None
    limit = min(_MAX_REPLICATIONS, _MAX_EVALUATION_NANOSECONDS / estimator.estimate_cost(1))
    required = math.ceil(min(variance / _TARGET_ERROR_RATIO**2, limit))
    return max(required, budget.report_replications, budget.finalist_replications)


def _is_inconclusive(
    study: Study, statistics: Mapping[str, float | None], error_ratio: float
) -> bool:
    distance = max(map(abs, compute_residuals_by_name(study, statistics).values()))
    return abs(distance - study.search.acceptable_within) < Z_THRESHOLD * error_ratio
