"""Statistic metadata, and the interface that computes statistics from trials.

Statistics are functions of sums over replications. Pooled values, the jackknife, the
bootstrap and the values of single replications therefore all come from one pass over the trials.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from catfit.models.core.estimates import Array
from catfit.models.kernels.per_lane import shuffle_valid

# Maps `TrialArrays` to a number for each participant. NaN excludes a participant from the mean.
type CustomStatistic = Callable[[Any], ArrayLike]


@dataclass(frozen=True)
class Statistic:
    """The properties of a scalar statistic.

    Attributes:
        description: Its meaning, for reports.
        bounds: The lowest and highest possible value.
        is_control: Whether it is another statistic, computed on centred or shuffled trials.
        is_observable: Whether it can be computed from human trials.
        min_category_count: With fewer categories it is undefined.
        controls: The suffixes of its controls.
    """

    description: str
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_control: bool = False
    is_observable: bool = True
    min_category_count: int = 2
    controls: tuple[str, ...] = ()


class PackedTrials(NamedTuple):
    """Human or simulated trials, as arrays of shape (packs, trials, lanes).

    Two trials form a pair only if they are adjacent and both valid.
    """

    target: NDArray[np.uint8]
    valid: NDArray[np.bool_]
    correct: NDArray[np.bool_]
    stimulus: NDArray[np.floating]  # (packs, trials, dimensions, lanes)
    segment_edges: NDArray[np.float32]  # as in `ScheduleBatch`
    columns: Mapping[str, NDArray[np.floating]]  # the paradigm's measurements
    extra: Mapping[str, Array] = MappingProxyType({})  # the table's extra columns


class Accumulator(Protocol):
    """Reduces the trials of one design to sums, and sums to statistics.

    Attributes:
        size: The number of sums for one version of the trials.
        control_count: The number of versions besides the original one.
        needs_detail: Whether it reads the monitor's `detail_columns`.
    """

    size: int
    control_count: int
    needs_detail: bool

    def add_trials(self, trials: PackedTrials, sums: Array) -> None:
        """Add to `sums`, of shape (packs or 1, size, lanes). With 1, all packs share the sums."""

    def add_controls(self, trials: PackedTrials, shuffle: NDArray[np.intp], sums: Array) -> None:
        """Add to `sums`, of shape (controls, packs or 1, size, lanes). See `draw_shuffle`."""

    def unpack_sums(self, sums: Array) -> Array:
        """Convert accumulated sums of shape (..., size, lanes) to (..., lanes, size)."""

    def compute_statistics(self, sums: Array) -> dict[str, Array]:
        """Return statistics and curves, NaN if undefined, from shape (..., versions, size)."""


def draw_shuffle(valid: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.intp]:
    """Return flat indices that permute the `valid` trials within each lane."""
    order = np.arange(valid.size).reshape(valid.shape)
    shuffle_valid(order, valid, rng.random(valid.shape, np.float32))
    return order


def split_into_groups(accumulator: Accumulator, sums: Array) -> Array:
    """Convert (items, versions, packs, size, lanes) to (groups, items, versions, size)."""
    by_lane = accumulator.unpack_sums(sums).transpose(2, 3, 0, 1, 4)
    return by_lane.reshape(-1, *by_lane.shape[2:])


def compute_jackknife_errors(accumulator: Accumulator, groups: Array) -> dict[str, Array]:
    """Return the pooled statistics' standard errors, omitting each group on axis 0 in turn."""
    group_count, errors = len(groups), {}
    with np.errstate(all="ignore"):
        # Sequential sums, because NumPy's pairwise summation depends on the other axes.
        leave_one_out = accumulator.compute_statistics(reduce(np.add, groups) - groups)
        for name, values in leave_one_out.items():
            residuals = values - np.add.accumulate(values)[-1] / group_count
            errors[name] = np.sqrt(
                (group_count - 1) / group_count * np.add.accumulate(residuals**2)[-1]
            )
    return {name: np.where(np.isfinite(error), error, np.nan) for name, error in errors.items()}
