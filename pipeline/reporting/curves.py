"""Draw the curves of human and simulated trials together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from catfit.models.core.estimates import Array
from catfit.reporting.figures import BLUE, ORANGE, FigureSpec, set_integer_ticks
from catfit.reporting.results import Curve, Summary

type SummariesByLabel = Mapping[str, Summary | None]

_LINE_STYLES = {
    "human": ("black", "D-"),
    "fitted": (BLUE, "o-"),
    "published parameters": (ORANGE, "s--"),
}


def build_learning_curve(summaries: SummariesByLabel) -> FigureSpec:
    """Return the figure of accuracy by block."""
    return FigureSpec(
        "learning_curve",
        "Accuracy by block, with two standard errors.",
        lambda figure: draw_learning_curves(figure.subplots(), summaries),
    )


def draw_learning_curves(axes: Any, summaries: SummariesByLabel) -> None:
    """Draw each summary's accuracy by block."""
    draw_curves(axes, summaries, "accuracy_by_block", "block", "proportion correct")


def draw_curves(
    axes: Any, summaries: SummariesByLabel, name: str, x_label: str, y_label: str
) -> None:
    """Draw the curve `name` of each summary that is not None, with two standard errors."""
    for label, summary in summaries.items():
        if summary:
            values, errors = to_arrays(summary.curves[name])
            colour, line_style = _LINE_STYLES.get(label, _LINE_STYLES["human"])
            x_values, marker_size = np.arange(len(values)) + 1, 4 if len(values) < 50 else 0
            axes.plot(x_values, values, line_style, color=colour, ms=marker_size, label=label)
            band = values - 2 * errors, values + 2 * errors
            axes.fill_between(x_values, *band, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    set_integer_ticks(axes.xaxis)
    axes.legend()


def to_arrays(curve: Curve) -> tuple[Array, Array]:
    """Return the values and the standard errors, with NaN where they are undefined."""
    return np.array(curve.values, float), np.array(curve.standard_errors, float)
