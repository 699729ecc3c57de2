"""Figures of sequence effects on ordered categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from catfit.reporting.curves import SummariesByLabel, draw_curves, to_arrays
from catfit.reporting.figures import (
    GREY,
    SERIES_STYLES,
    FigureSpec,
    get_series_style,
    set_integer_ticks,
)
from catfit.reporting.results import Curve, Summary

# By curve: the caption, and the labels of the two axes.
_CURVE_FIGURES = {
    "push_by_distance": (
        "Deviation away from the previous target, relative to repeats, with two standard errors.",
        "distance from the previous target",
        "push, in category widths",
    ),
    "accuracy_by_position": (
        "Accuracy across the lowest and the highest category in the second half, with two standard "
        "errors. Peak shift is the last point minus the middle one.",
        "fifth of an outer category, from its inner border",
        "proportion correct",
    ),
}
_DEVIATION_LABEL = "deviation, in category widths"


def build_sequence_figures(summaries: SummariesByLabel, push_caption: str) -> list[FigureSpec]:
    """Return the push table, and each other curve that has more than one defined point."""
    present = {label: summary for label, summary in summaries.items() if summary}
    caption = (
        "The mean deviation after a correct trial, centred for each target, with two standard "
        f"errors. {push_caption}"
    )
    figures = [FigureSpec("push_table", caption, _draw_push_tables, present)]
    for name, (caption, *axis_labels) in _CURVE_FIGURES.items():
        curves = [summary.curves[name] for summary in present.values() if name in summary.curves]
        if any(np.isfinite(to_arrays(curve)[0]).sum() > 1 for curve in curves):
            figures.append(FigureSpec(name, caption, _draw_curve, present, name, *axis_labels))
    return figures


def draw_push_table(axes: Any, table: Curve, limit: float = 1) -> Any:
    """Draw a line per target, or for many targets a colour mesh within ±`limit`, and return it."""
    values, errors = to_arrays(table)
    targets = np.arange(len(values)) + 1
    axes.set(xlabel="previous target")
    set_integer_ticks(axes.xaxis)
    if len(targets) > len(SERIES_STYLES):
        axes.set(ylabel="target")
        set_integer_ticks(axes.yaxis)
        return axes.pcolormesh(targets, targets, values, cmap="PuOr", vmin=-limit, vmax=limit)
    for target, row, error in zip(targets, values, errors, strict=True):
        colour, style = get_series_style(int(target) - 1)
        axes.errorbar(targets, row, 2 * error, fmt=style, color=colour, ms=4, label=str(target))
    axes.set(ylabel=_DEVIATION_LABEL)
    return None


def _draw_push_tables(figure: Figure, summaries: Mapping[str, Summary]) -> None:
    panels = figure.subplots(1, len(summaries), sharey=True, squeeze=False)[0]
    tables = [to_arrays(summary.curves["push_table"])[0] for summary in summaries.values()]
    limit = float(np.nanmax(np.abs(tables), initial=1e-9))
    for axes, (label, summary) in zip(panels, summaries.items(), strict=True):
        mesh = draw_push_table(axes, summary.curves["push_table"], limit)
        axes.set_title(label)
        axes.label_outer()
    if mesh:
        figure.colorbar(mesh, label=_DEVIATION_LABEL)
    else:
        panels[-1].legend(title="target", loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_curve(
    figure: Figure, summaries: SummariesByLabel, name: str, x_label: str, y_label: str
) -> None:
    axes = figure.subplots()
    if name == "push_by_distance":
        axes.axhline(0, color=GREY, linewidth=0.8)
    draw_curves(axes, summaries, name, x_label, y_label)
