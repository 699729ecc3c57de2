"""The bins of produced responses, and the grid of values that they could be recorded as."""

from collections.abc import Sequence

import numpy as np

from catfit.config.data import MAX_CHOICES
from catfit.data.axis import Axis, RowAxes, compute_midpoints, snap_to_borders
from catfit.data.rows import Rows
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid

_DEFAULT_BIN_WIDTH = 0.01  # category widths; an assumption, where the resolution is unknown
# A proportion of the narrowest category. Rounding to finer steps adds negligible variance.
_MAX_NEGLIGIBLE_STEP = 0.02
_MIN_MEAN_OCCURRENCES = 5  # of a value, to conclude that no other values were possible
_GRID_MARGIN = 2  # category widths beyond the borders
_MAX_GRID_SIZE = 100_000


def compute_bins_and_grid(
    rows: Rows, axes: RowAxes, values: Array, positions: Array, with_bins: bool
) -> tuple[Array | None, Grid | None]:
    """Determine how responses were recorded, from `choices`, `resolution` or their own steps.

    Args:
        rows: The table.
        axes: The axis of each row.
        values: The responses in the user's units, shape (rows,). NaN marks a missing response.
        positions: The same responses in model units.
        with_bins: Whether to compute the bins.

    Returns:
        The lower and upper edge of each response's bin, of shape (rows, 2), and the grid to which
        simulated responses are rounded. The grid is None if its steps are fine or unknown.

    Raises:
        InputError: A response is not among `data.choices`, or those are used with several axes.
    """
    data, is_answered = rows.data, ~np.isnan(values)
    if data.choices:
        if len(axes.by_set) > 1:
            raise InputError("data.choices needs the same borders for every trial")
        choice_grid = _build_choice_grid(axes.by_set[0], data.choices)
        nearest_choices, bins = choice_grid.round_responses(positions, None)
        is_unlisted = is_answered & ~np.isclose(positions, nearest_choices)
        rows.cells.reject_rows(is_unlisted, "the response is not among data.choices")
        return bins if with_bins else None, choice_grid
    step, grid = _find_resolution(rows, axes.by_set, values[is_answered])
    if not with_bins:
        return None, grid
    if step:
        edges = _compute_bin_edges(values, step, data.scale == "log")
        return np.column_stack([axes.to_positions(edge) for edge in edges]), grid
    rows.notes.append(
        f"No resolution is given, so a response's bin is taken as {_DEFAULT_BIN_WIDTH:g} of a "
        "category."
    )
    return positions[:, None] + np.array([-_DEFAULT_BIN_WIDTH, _DEFAULT_BIN_WIDTH]) / 2, None


def _find_resolution(
    rows: Rows, axes: list[Axis], values: Array
) -> tuple[float | None, Grid | None]:
    """Return `data.resolution` or a coarse step inferred from `values`, and its grid if coarse."""
    distinct, step = np.unique(values), rows.data.resolution
    # A slider may write both 0.3 and 0.30000000000000004.
    distinct = distinct[np.diff(distinct, prepend=-np.inf) > 1e-9 * abs(distinct).max(initial=0)]
    if not step and 1 < len(distinct) <= len(values) / _MIN_MEAN_OCCURRENCES:
        step = _infer_step(distinct)
        if not step and len(distinct) <= MAX_CHOICES:
            rows.notes.append(
                f"The responses take only {len(distinct)} values, but simulated ones take any. If "
                "no others were possible, list them as choices under [data]."
            )
    negligible_step = _MAX_NEGLIGIBLE_STEP * min(axis.min_category_width for axis in axes)
    if not (step and len(values) and step > negligible_step):
        return rows.data.resolution, None
    if not rows.data.resolution:
        rows.notes.append(
            f"The responses come in steps of {step:g}, which is taken as the resolution. If their "
            "scale had ends, list its values as choices under [data]."
        )
    is_on_grid = _is_on_grid(distinct, step)
    grid = _build_step_grid(axes, distinct, step, rows.data.scale == "log") if is_on_grid else None
    if not grid:
        reason = "those are too many" if is_on_grid else "the real ones lie between them"
        rows.notes.append(
            f"Simulated responses are not rounded to steps of {step:g}, since {reason}."
        )
    return step, grid


def _build_choice_grid(axis: Axis, choices: Sequence[float]) -> Grid:
    positions = snap_to_borders(axis.to_positions(np.array(choices)))
    return Grid.from_arrays(
        positions[None], compute_midpoints(positions)[None, 1:-1], are_choices=True
    )


def _compute_bin_edges(values: Array, step: float, is_logarithmic: bool) -> tuple[Array, Array]:
    """Return the lower and the upper edges. On a log scale, a lower edge stays above 0."""
    lower_bounds = values / 2 if is_logarithmic else -np.inf
    return np.maximum(values - step / 2, lower_bounds), values + step / 2


def _is_on_grid(distinct: Array, step: float) -> bool:
    """The tolerance admits values such as thirds that were written with two decimals."""
    multiples = (distinct - distinct[0]) / step
    return bool((abs(multiples - multiples.round()) < 0.1).all())


def _infer_step(distinct: Array) -> float | None:
    """Return the smallest difference of the increasing `distinct`, if all are multiples of it."""
    differences = np.diff(distinct)
    step = float(f"{np.ptp(distinct) / (differences / differences.min()).round().sum():.9g}")
    return step if _is_on_grid(distinct, step) else None


def _build_step_grid(
    axes: Sequence[Axis], distinct: Array, step: float, is_logarithmic: bool
) -> Grid | None:
    """Cover the borders, a margin and every response. Return None if that needs too many values."""
    outer_values = [axis.compute_outer_values(_GRID_MARGIN) for axis in axes]
    extremes = np.concatenate([distinct[[0, -1]], *outer_values])
    first, last = ((np.array([extremes.min(), extremes.max()]) - distinct[0]) / step).round()
    if (last - first) * len(axes) > _MAX_GRID_SIZE:
        return None
    values = distinct[0] + step * np.arange(first, last + 1)
    # Use the recorded values, so that one on a border falls on the same side as in the table.
    values[((distinct - values[0]) / step).round().astype(int)] = distinct
    if is_logarithmic:
        values = values[values >= min(step / 10, distinct[0])]
    edges = (values[1:] + values[:-1]) / 2
    positions = np.array([axis.to_positions(values) for axis in axes])
    edge_positions = np.array([axis.to_positions(edges) for axis in axes])
    return Grid.from_arrays(snap_to_borders(positions), edge_positions)
