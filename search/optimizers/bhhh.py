"""Maximize a log likelihood from many initial points at once, by damped BHHH steps.

The information matrix is estimated from the gradients of the log likelihood's terms (Berndt, Hall,
Hall and Hausman, 1974), so it needs no evaluations beyond those for the gradient. All points are
evaluated in one batch, which fills the SIMD lanes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from catfit.models.core.estimates import Array

# Maps points of shape (points, parameters) to log likelihood terms of shape (points, terms).
type TermFunction = Callable[[Array], Array]

_DAMPING_FACTORS = np.array([0.1, 1, 10])  # each step tries these multiples of the current damping
_FAILURE_DAMPING_FACTOR, _MIN_DAMPING = 300, 1e-3
_MAX_STEP_COUNT, _MAX_STALL_COUNT = 40, 2
# A step stalls if it closes less than this proportion of the gap to the best loss.
_MIN_RELATIVE_IMPROVEMENT = 0.03


class Tolerances(NamedTuple):
    """The precision of an optimization."""

    finite_difference_step: float  # in the unit cube
    min_improvement: float  # in log likelihood


def maximize_bhhh(
    compute_terms: TermFunction,
    initial_points: Array,
    tolerances: Tolerances,
    best_loss: float = np.inf,
) -> tuple[Array, Array]:
    """Run one local optimization in the unit cube from each initial point.

    Args:
        compute_terms: Returns terms that sum to each point's log likelihood; NaN if it diverged.
        initial_points: Shape (points, parameters).
        tolerances: The finite difference step and the convergence threshold.
        best_loss: The lowest loss known. A run stops early if it improves too slowly to reach this
            loss or that of another run.

    Returns:
        The final points, shape (points, parameters), and their negative log likelihoods, shape
        (points,). A diverged initial point is returned unchanged, with an infinite loss.
    """
    points, terms = initial_points.copy(), compute_terms(initial_points)
    loss = _compute_loss(terms)
    damping = np.maximum(abs(loss), 1)
    stall_counts = np.where(np.isinf(loss), _MAX_STALL_COUNT, 0)
    for _ in range(_MAX_STEP_COUNT):
        active = np.flatnonzero(stall_counts < _MAX_STALL_COUNT)
        if not len(active):
            break
        trial_dampings = damping[active, None] * _DAMPING_FACTORS
        trial_points = _propose_points(
            compute_terms,
            points[active],
            terms[active],
            trial_dampings,
            tolerances.finite_difference_step,
        )
        trial_terms = _compute_stacked_terms(compute_terms, trial_points)
        trial_loss = _compute_loss(trial_terms)
        best_trials = np.arange(len(active)), trial_loss.argmin(axis=1)
        improvement = loss[active] - trial_loss[best_trials]
        is_improved = improvement > 0
        for current, trial in ((points, trial_points), (terms, trial_terms), (loss, trial_loss)):
            current[active[is_improved]] = trial[best_trials][is_improved]

        next_damping = np.where(
            is_improved, trial_dampings[best_trials], damping[active] * _FAILURE_DAMPING_FACTOR
        )
        damping[active] = np.maximum(next_damping, _MIN_DAMPING)
        loss_gap = loss[active] - min(best_loss, loss.min())
        threshold = np.maximum(_MIN_RELATIVE_IMPROVEMENT * loss_gap, tolerances.min_improvement)
        stall_counts[active] = np.where(improvement < threshold, stall_counts[active] + 1, 0)
    return points, loss


def _propose_points(
    compute_terms: TermFunction,
    points: Array,
    terms: Array,
    dampings: Array,
    finite_difference_step: float,
) -> Array:
    """Return the result of one step for each damping, shape (points, dampings, parameters)."""
    identity = np.eye(points.shape[1])
    offsets = np.where(points < 0.5, finite_difference_step, -finite_difference_step)[..., None]
    offset_terms = _compute_stacked_terms(compute_terms, points[:, None] + offsets * identity)
    scores = (offset_terms - terms[:, None]) / offsets
    scores[~np.isfinite(scores)] = 0
    gradient = scores.sum(axis=2)
    scores -= scores.mean(axis=2, keepdims=True)
    is_at_bound = np.where(gradient > 0, points >= 1, points <= 0)
    gradient[is_at_bound], scores[is_at_bound] = 0, 0
    information = scores @ scores.swapaxes(1, 2)
    # Near a discontinuity the entries are so large that the additive damping is lost to rounding.
    information *= 1 + 1e-10 * identity
    damped_information = information[:, None] + dampings[..., None, None] * identity
    steps = np.linalg.solve(damped_information, gradient[:, None, :, None])[..., 0]
    return np.asarray(np.clip(points[:, None] + steps, 0, 1))


def _compute_stacked_terms(compute_terms: TermFunction, points: Array) -> Array:
    """Map `points` of shape (m, n, parameters) to terms of shape (m, n, terms)."""
    return compute_terms(points.reshape(-1, points.shape[2])).reshape(*points.shape[:2], -1)


def _compute_loss(terms: Array) -> Array:
    loss = -terms.sum(axis=-1)
    return np.where(np.isnan(loss), np.inf, loss)
