"""The density of the data given a candidate, from which intervals are sampled."""

from abc import ABC, abstractmethod
from typing import ClassVar

from catfit.config.study import Search
from catfit.models.core.estimates import Array
from catfit.search.objective import Evaluation

ISLAND_COUNT = 4


class DataDensity(ABC):
    """A likelihood, or the kernel of approximate Bayesian computation.

    Attributes:
        name: The result's `kernel`.
        description: A phrase for a report's methods.
        min_replications: The minimum count at which Monte Carlo error is negligible.
        needs_pilot: Whether a pilot island must determine the replications instead.
        caveat: A finding on the intervals, with a `{level}` placeholder.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    needs_pilot = False
    caveat = ""

    @property
    def min_replications(self) -> int:
        return 0

    @abstractmethod
    def compute_energy(self, evaluation: Evaluation) -> Array:
        """Return the negative log density, of shape (candidates,); infinite where it is 0."""

    def count_required_replications(self, evaluation: Evaluation, count: int) -> int:
        """Return the required replication count, given a pilot `evaluation` on `count`."""
        return count

    def count_prediction_replications(self, budget: Search) -> int:
        """Return the replications on which each draw's statistics are simulated."""
        return budget.finalist_replications


def describe_intervals(description: str, level: float, replication_count: int = 1) -> str:
    """Return sentences on intervals from the density with this `description`."""
    replications = (
        f", each with {replication_count:,} separate replications" if replication_count > 1 else ""
    )
    return (
        f"The {level:.0%} intervals are equal-tailed credible intervals from {description}. "
        "The prior is uniform over each range, on the scale searched. They were sampled by "
        f"sequential Monte Carlo in {ISLAND_COUNT} independent islands{replications}."
    )
