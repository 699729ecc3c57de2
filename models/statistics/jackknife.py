"""Standard errors and contrasts from the jackknife over independent units, such as people.

For a mean, the results equal those of Student's paired test and of Welch's test.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array


class Jackknife(NamedTuple):
    """Estimates from one sample. NaN marks undefined values.

    Attributes:
        values: Shape (estimates,).
        units: The distinct indices of the sample's units; shape (units,).
        residuals: Shape (units, estimates). Their squares sum to the variances.
        unit_counts: The number of units that contribute to each estimate; shape (estimates,).
    """

    values: Array
    units: NDArray[np.intp]
    residuals: Array
    unit_counts: NDArray[np.intp]

    @classmethod
    @np.errstate(all="ignore")
    def from_replicates(
        cls,
        values: Array,
        units: NDArray[np.intp],
        replicates: Array,
        is_used: NDArray[np.bool_] | bool = True,
    ) -> Self:
        """Build a `Jackknife` from leave-one-out `replicates` of shape (units, estimates).

        Args:
            is_used: Whether each unit contributes to each estimate.
        """
        counts = np.broadcast_to(is_used, replicates.shape).sum(axis=0)
        changes = np.where(is_used, values - replicates, 0)
        residuals = np.where(is_used, changes - changes.sum(axis=0) / counts, 0)
        scale = np.where(counts > 1, np.sqrt((counts - 1) / counts), np.nan)
        return cls(values, units, residuals * scale, counts)

    @classmethod
    @np.errstate(all="ignore")
    def from_ratios(cls, units: NDArray[np.intp], numerators: Array, denominators: Array) -> Self:
        """Estimate ratios of sums over units, from arrays of shape (units, estimates)."""
        numerator, denominator = numerators.sum(axis=0), denominators.sum(axis=0)
        replicates = (numerator - numerators) / (denominator - denominators)
        return cls.from_replicates(numerator / denominator, units, replicates, denominators > 0)

    @property
    def standard_errors(self) -> Array:
        """Shape (estimates,)."""
        return np.asarray(np.sqrt(np.square(self.residuals).sum(axis=0)))

    def append_estimates(self, other: Jackknife) -> Jackknife:
        """Return these estimates followed by those of `other`, which has the same units."""
        return Jackknife(
            np.append(self.values, other.values),
            self.units,
            np.hstack([self.residuals, other.residuals]),
            np.append(self.unit_counts, other.unit_counts),
        )


class WeightedSum(NamedTuple):
    """Arrays of shape (estimates,). The degrees of freedom are NaN where the variance is 0."""

    values: Array
    standard_errors: Array
    degrees_of_freedom: Array


@np.errstate(all="ignore")
def compute_weighted_sum(components: Sequence[Sequence[tuple[float, Jackknife]]]) -> WeightedSum:
    """Return a weighted sum of samples' estimates, with Satterthwaite's degrees of freedom.

    Args:
        components: Independent sets of weights and samples. Samples within a set may share units.
    """
    variances, group_dfs = [], []
    for terms in components:
        unit_count = max(int(sample.units.max()) for _, sample in terms) + 1
        residuals = np.zeros((unit_count, len(terms[0][1].values)))
        for weight, sample in terms:
            residuals[sample.units] += weight * sample.residuals
        variances.append(np.square(residuals).sum(axis=0))
        # Exact if the samples have the same units, and conservative otherwise.
        group_dfs.append(np.min([sample.unit_counts for _, sample in terms], axis=0) - 1)
    values = [weight * sample.values for terms in components for weight, sample in terms]
    variance = np.sum(variances, axis=0)
    degrees_of_freedom = variance**2 / (np.square(variances) / np.array(group_dfs)).sum(axis=0)
    return WeightedSum(np.sum(values, axis=0), np.sqrt(variance), degrees_of_freedom)
