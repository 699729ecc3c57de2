"""The interface through which a search evaluates candidates."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from catfit.models.kernels import packing

type Array = NDArray[np.float64]
type IntArray = NDArray[np.integer]

MIN_STANDARD_ERROR = 1e-9  # anything smaller is the rounding error of identical values
COARSE_GROUP_COUNT = packing.COARSE_GROUP_COUNT


@dataclass(frozen=True)
class Replications:
    """`count` replications, drawn from the random stream that `seed` and `stream` identify.

    With `coarse`, standard errors use only `COARSE_GROUP_COUNT` jackknife groups, which is faster.
    """

    count: int
    seed: int
    stream: tuple[int, ...] = ()
    coarse: bool = False

    def create_generator(self, *key: int) -> np.random.Generator:
        """Return a generator for the substream `key`."""
        return create_generator(self.seed, *self.stream, *key)


def create_generator(seed: int, *key: int) -> np.random.Generator:
    """Return a generator for the stream `key` of `seed`. Different keys are independent."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


class Estimates(NamedTuple):
    """Statistics and curves by name. Axis 0 of every array is the candidate."""

    values: dict[str, Array]
    standard_errors: dict[str, Array]
    divergence_counts: NDArray[np.int64]


class Estimator(Protocol):
    """A model in an experiment. A candidate is a row of its parameters, then its options."""

    def estimate_cost(self, replication_count: int) -> float:
        """Return the approximate nanoseconds for one candidate, which are used to size tasks."""

    def estimate_statistics(
        self,
        candidates: Array,
        replications: Replications,
        with_standard_errors: bool = True,
        with_controls: bool = True,
    ) -> Estimates:
        """Pool the statistics of `candidates`, of shape (candidates, values).

        All candidates use the same random numbers. Diverged replications are counted, and stay in
        the statistics. `with_controls` adds the centred and shuffled statistics, if there are any.
        """

    def estimate_by_replication(
        self, candidate: Array, replications: Replications
    ) -> dict[str, Array]:
        """Return the scalar statistics of each replication, as arrays of shape (replications,)."""


def to_float_array(values: Any) -> Array:
    """Convert the result of a user's function to float64, with NaN for masked values."""
    return np.asarray(np.ma.filled(np.ma.asarray(values, np.float64), np.nan))


def concatenate_by_name(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """Concatenate the arrays of each name along axis 0."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
