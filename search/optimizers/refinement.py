"""Refine a candidate by bounded nonlinear least squares."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from catfit.models.core.estimates import Array

# In the unit cube. A simulated proportion is piecewise constant, so a small step has no gradient.
_FINITE_DIFFERENCE_STEP = 0.005
_MAX_EVALUATION_COUNT = 8
_UNDEFINED_RESIDUAL = 1e3  # replaces a residual that is not finite


def refine_least_squares(
    compute_residuals: Callable[[Array], Array], initial_point: Array
) -> Array:
    """Reduce the sum of squared residuals by trust-region Gauss-Newton steps in the unit cube.

    Args:
        compute_residuals: Maps points of shape (points, parameters) to standardized residuals of
            shape (targets, points), NaN if diverged.
        initial_point: Shape (parameters,).

    Returns:
        The final point, shape (parameters,).
    """
    # The variable is the offset from `origin`, because SciPy sets the initial trust radius to the
    # norm of a non-zero initial value.
    origin = np.clip(initial_point, 1e-6, 1 - 1e-6)

    def compute_finite_residuals(offset: Array) -> Array:
        return np.nan_to_num(
            compute_residuals((origin + offset)[None])[:, 0],
            nan=_UNDEFINED_RESIDUAL,
            posinf=_UNDEFINED_RESIDUAL,
            neginf=-_UNDEFINED_RESIDUAL,
        )

    def compute_jacobian(offset: Array) -> Array:
        point = origin + offset
        steps = np.where(point < 0.5, _FINITE_DIFFERENCE_STEP, -_FINITE_DIFFERENCE_STEP)
        residuals = compute_residuals(np.vstack([point, point + np.diag(steps)]))
        return np.nan_to_num((residuals[:, 1:] - residuals[:, :1]) / steps, posinf=0, neginf=0)

    result = least_squares(
        compute_finite_residuals,
        np.zeros(len(origin)),
        compute_jacobian,
        (-origin, 1 - origin),
        x_scale=0.05,
        ftol=0.02,
        max_nfev=_MAX_EVALUATION_COUNT,
    )
    return np.asarray(origin + result.x)
