"""Convert values in the user's units to positions, in which category c covers [c, c + 1)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import ALL_SETS, Data, get_set_values
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import Labels

_BORDER_TOLERANCE = 1e-5  # category widths; about what the simulation's float32 resolves


class Axis:
    """The mapping of one stimulus set: piecewise linear on the study's scale, and extrapolated.

    Args:
        data: The study's settings, of which `borders`, `stimuli` and `scale` apply.
        set_name: The label of the set.
        category_count: The number of categories.
        default_borders: The borders that numeric category labels imply, or None.

    Raises:
        InputError: The borders are unknown, or a setting has the wrong number of values.
    """

    def __init__(
        self, data: Data, set_name: str, category_count: int, default_borders: Array | None
    ) -> None:
        self._is_logarithmic = data.scale == "log"
        borders = get_set_values(data.borders, set_name)
        self.stimuli = get_set_values(data.stimulus_values, set_name)
        _validate_length("borders", borders, category_count + 1, category_count)
        _validate_length("stimuli", self.stimuli, category_count, category_count)
        if borders:
            self._borders = self._apply_scale(np.array(borders))
        elif self.stimuli:
            self._borders = compute_midpoints(self._apply_scale(np.array(self.stimuli)))
        elif default_borders is not None and not self._is_logarithmic:
            self._borders = default_borders
        else:
            raise InputError(
                "data.borders is missing: give the categories' borders in your units, or each "
                "category's single stimulus as stimuli"
            )

    def to_positions(self, values: Array) -> Array:
        """Convert `values` in the user's units to positions. NaN stays NaN."""
        scaled, borders = self._apply_scale(values), self._borders
        index = np.searchsorted(borders[1:-1], scaled, side="right")
        return np.asarray(index + 1 + (scaled - borders[index]) / np.diff(borders)[index])

    def compute_outer_values(self, margin: float) -> Array:
        """Return the two values that lie `margin` category widths outside the outer borders."""
        outer, inner = self._borders[[0, -1]], self._borders[[1, -2]]
        return self._invert_scale(outer + margin * (outer - inner))

    @property
    def min_category_width(self) -> float:
        """The width of the narrowest category, in the user's units."""
        return float(np.diff(self._invert_scale(self._borders)).min())

    def _invert_scale(self, scaled: Array) -> Array:
        return np.exp(scaled) if self._is_logarithmic else scaled

    def _apply_scale(self, values: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) if self._is_logarithmic else values


class RowAxes:
    """The axis of each row, which is that of its stimulus set. See `Axis` for the arguments."""

    def __init__(self, rows: Rows, category_count: int, default_borders: Array | None) -> None:
        self._rows, self._category_count = rows, category_count
        self._default_borders = default_borders
        self.sets = Labels(np.zeros(len(rows), np.int32), [""])
        settings = {"borders": rows.data.borders, "stimuli": rows.data.stimulus_values}
        for setting, values_by_set in settings.items():
            if values_by_set and ALL_SETS not in values_by_set:
                self.sets = rows.read_sets(setting, values_by_set)

    @cached_property
    def by_set(self) -> list[Axis]:
        """The axis of each of `sets.names`. It is lazy, as category centres need no borders."""
        return [
            Axis(self._rows.data, name, self._category_count, self._default_borders)
            for name in self.sets.names
        ]

    def to_positions(self, values: Array) -> Array:
        """Convert `values`, of shape (rows,), each on the axis of its row."""
        first_axis, *other_axes = self.by_set
        positions = first_axis.to_positions(values)
        for code, axis in enumerate(other_axes, 1):
            is_in_set = self.sets.codes == code
            positions[is_in_set] = axis.to_positions(values[is_in_set])
        return positions

    def get_category_stimuli(self, target: NDArray[np.uint8]) -> Array:
        """Return each row's entry of `data.stimuli`, or NaN for an out-of-bounds `target`."""
        stimuli = np.array([[np.nan, *(axis.stimuli or ()), np.nan] for axis in self.by_set])
        return np.asarray(stimuli[self.sets.codes, target])

    def convert_column(self, values: Array, role: str, advice: str = "") -> Array:
        """Convert the column of `role` to positions, and snap those to nearby borders.

        Raises:
            InputError: A value on a log scale is not positive. The message ends with `advice`.
        """
        if self._rows.data.scale == "log":
            problem = f"the scale is log, but the {role} is not positive"
            self._rows.cells.reject_rows(values <= 0, problem, advice)
        return snap_to_borders(self.to_positions(values))


def snap_to_borders(positions: Array) -> Array:
    """Round `positions` near a border in place, so that rounding errors cannot change category."""
    borders = positions.round()
    is_near = abs(positions - borders) < _BORDER_TOLERANCE
    positions[is_near] = borders[is_near]
    return positions


def compute_midpoints(values: Array) -> Array:
    """Return the midpoints of n increasing `values`, and one mirrored at each end: n + 1 in all."""
    inner = (values[1:] + values[:-1]) / 2
    return np.concatenate([[2 * values[0] - inner[0]], inner, [2 * values[-1] - inner[-1]]])


def _validate_length(
    setting: str, values: Sequence[float] | None, expected_count: int, category_count: int
) -> None:
    if values and len(values) != expected_count:
        suffix = ", including the two outer borders" if expected_count > category_count else ""
        raise InputError(
            f"data.{setting} has {len(values)} numbers; {category_count} categories need "
            f"{expected_count}{suffix}"
        )
