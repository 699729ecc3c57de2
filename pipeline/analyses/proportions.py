"""Proportions with 95% intervals."""

import numpy as np
from numpy.typing import ArrayLike

from catfit.reporting.results import Result

_UPPER_QUANTILE = 0.975


class Proportion(Result):
    """A proportion, `share`, with its 95% interval."""

    share: float
    low: float
    high: float

    def format_percent(self) -> str:
        """Format `share` as a percentage with its interval."""
        return f"{self.share:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def estimate_proportion(
    successes: ArrayLike, counts: ArrayLike, weights: ArrayLike = 1.0
) -> Proportion:
    """Return Wilson's interval. Arrays give groups, and correlation within them widens it."""
    from scipy.stats import norm, t  # slow to import

    success, count, weight = np.broadcast_arrays(*np.atleast_1d(successes, counts, weights))
    total, group_count = (weight * count).sum(), np.count_nonzero(weight * count)
    proportion, z = (weight * success).sum() / total, norm.ppf(_UPPER_QUANTILE)
    effective_size = total**2 / (weight**2 * count).sum()
    sum_of_squares = ((weight * (success - proportion * count) / total) ** 2).sum()
    if group_count > 1 and sum_of_squares > 1e-18:
        # Korn and Graubard's effective sample size.
        inflation = (t.ppf(_UPPER_QUANTILE, group_count - 1) / z) ** 2
        variance = sum_of_squares * group_count / (group_count - 1) * inflation
        effective_size = min(effective_size, proportion * (1 - proportion) / variance)
    denominator = 1 + z * z / effective_size
    centre = (proportion + z * z / (2 * effective_size)) / denominator
    radius = (
        z
        * np.sqrt(proportion * (1 - proportion) / effective_size + (z / (2 * effective_size)) ** 2)
        / denominator
    )
    return Proportion(share=proportion, low=max(centre - radius, 0), high=min(centre + radius, 1))
