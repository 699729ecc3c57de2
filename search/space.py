"""The ranges of the free parameters, and their mapping to the unit cube."""

from collections.abc import Mapping, Sequence

import numpy as np

from catfit.models.core.estimates import Array
from catfit.models.core.parameters import MIN_MAGNITUDE, Scale


class Space:
    """A box of parameter values.

    Args:
        ranges: The (low, high) bounds of each parameter, by name.
        scales: The scale on which each is searched, by name.

    Attributes:
        names: The parameter names, in the order of a candidate's columns.
        low: The lower bounds, shape (parameters,).
        high: The upper bounds, shape (parameters,).
        is_logarithmic: Whether each range is on a log scale, shape (parameters,).
    """

    def __init__(self, ranges: Mapping[str, Sequence[float]], scales: Mapping[str, Scale]) -> None:
        self.names = tuple(ranges)
        self.low, self.high = np.array(list(ranges.values()), np.float64).reshape(-1, 2).T
        self.is_logarithmic = np.array([scales[name] == "log" for name in ranges], np.bool_)
        self._origin = self._apply_scale(self.low)
        self._width = self._apply_scale(self.high) - self._origin

    def to_unit(self, candidates: Array) -> Array:
        """Map `candidates` of shape (..., parameters) to points with `low` at 0 and `high` at 1."""
        return (self._apply_scale(candidates) - self._origin) / self._width

    def from_unit(self, points: Array, clip: bool = True) -> Array:
        """Invert `to_unit`. With `clip`, the result is limited to the ranges."""
        values = self._origin + points * self._width
        values[abs(values) < MIN_MAGNITUDE] = 0  # a parameter rejects smaller non-zero magnitudes
        np.exp(values, out=values, where=self.is_logarithmic)
        return np.asarray(values.clip(self.low, self.high) if clip else values)

    def _apply_scale(self, values: Array) -> Array:
        return np.asarray(np.log(values, out=values.astype(np.float64), where=self.is_logarithmic))
