"""The sum of squared distances from the targets, in tolerances."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.study import Study, Target
from catfit.fitting.problem import Loss
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Estimator
from catfit.paradigms.base import BoundModel
from catfit.search.objective import Evaluation


class TargetLoss(Loss):
    """Without targets, as in some maps, the loss is 0.

    Args:
        targets: By statistic name.
        acceptable_within: The maximum absolute residual of an acceptable fit, in tolerances.
        needs_controls: Whether a target is a control statistic.
    """

    def __init__(
        self, targets: Mapping[str, Target], acceptable_within: float, needs_controls: bool = False
    ) -> None:
        self.targets, self.acceptable_within = targets, acceptable_within
        self.needs_controls, self.promising_value = needs_controls, acceptable_within**2

    def build_estimator(self, model: BoundModel) -> Estimator:
        return model.build_simulator()

    def compute(self, statistics: Mapping[str, Array]) -> Array:
        zeros = np.zeros(len(next(iter(statistics.values()))))
        # Target by target, so that the sum does not depend on how candidates are batched.
        return sum(self.compute_residuals(statistics) ** 2, zeros)

    def compute_residuals(self, statistics: Mapping[str, Array]) -> Array:
        """Return (statistic − target) / tolerance, of shape (targets, candidates)."""
        return compute_standardized_residuals(statistics, self.targets)

    def find_acceptable(self, evaluation: Evaluation) -> NDArray[np.bool_]:
        """Return whether each candidate is within `acceptable_within` of every target."""
        is_within = abs(self.compute_residuals(evaluation.statistics)) <= self.acceptable_within
        return np.asarray(np.all(is_within, axis=0) & np.isfinite(evaluation.loss))

    def compute_finalist_columns(self, evaluation: Evaluation) -> Columns:
        return {"acceptable": self.find_acceptable(evaluation)}


def compute_standardized_residuals(
    statistics: Mapping[str, Any], targets: Mapping[str, Target]
) -> Array:
    """Return (statistic − target) / tolerance, with targets on axis 0. None becomes NaN."""
    return np.array(
        [
            (np.asarray(statistics[name], float) - target.value) / target.tolerance
            for name, target in targets.items()
        ]
    )


def compute_residuals_by_name(study: Study, statistics: Mapping[str, Any]) -> dict[str, float]:
    """Return the standardized residuals of one candidate's `statistics`."""
    residuals = compute_standardized_residuals(statistics, study.targets)
    return dict(zip(study.targets, residuals.tolist(), strict=True))
