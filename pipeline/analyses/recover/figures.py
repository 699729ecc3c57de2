"""The figures of a recovery study."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from catfit.analyses.recover.result import MIN_RECOVERY_RATE, RecoveryResult
from catfit.config.study import Study
from catfit.fitting.problem import build_space
from catfit.reporting.document import MISSING_CELL
from catfit.reporting.figures import (
    BLUE,
    GREY,
    FigureSpec,
    create_panels,
    get_series_style,
    set_parameter_axis,
)
from catfit.storage.run_directory import RunDirectory

_MAX_POINTS = 500
_MATRICES_CAPTION = (
    "At the largest size: which model fits each model's simulated data best (left), and where the "
    "data that a model fits best came from (right). Rows add up to 100%."
)
_SAMPLE_SIZE_CAPTION = "How often the model that generated the data fits them best."


def build_recovery_figures(result: RecoveryResult, directory: RunDirectory) -> list[FigureSpec]:
    """Return the matrices, each model's true against recovered values, and the rates by size."""
    figures = []
    if result.matrices:
        figures.append(FigureSpec("matrices", _MATRICES_CAPTION, _draw_matrices, result))
    estimates = directory.read_table("estimates")
    for number, (label, study) in enumerate(result.studies.items(), 1):
        if any(item.model == label for item in result.parameters):
            name = f"true_against_recovered_{number}"
            caption = (
                f"Simulated data sets from {label} at the largest size, with intervals if there "
                "are any."
            )
            figures.append(FigureSpec(name, caption, _draw_estimates, study, label, estimates))
    if len(result.matrices) > 1:
        figures.append(FigureSpec("by_sample_size", _SAMPLE_SIZE_CAPTION, _draw_rates, result))
    return figures


def _draw_estimates(figure: Figure, study: Study, label: str, estimates: pa.Table) -> None:
    sizes, generators = estimates["participants"].to_numpy(), estimates["generator"].to_numpy()
    estimates = estimates.filter((generators == label) & (sizes == sizes.max()))
    panels = create_panels(figure, len(study.ranges))
    for axes, (name, bounds) in zip(panels, study.ranges.items(), strict=True):
        rows = estimates.filter(estimates["parameter"].to_numpy() == name)[:_MAX_POINTS].to_pydict()
        if "low" in rows:
            low, high = np.array([rows["low"], rows["high"]], float)
            axes.vlines(rows["true"], low, high, color="0.85", linewidth=0.6)
        axes.plot(bounds, bounds, color=GREY, linewidth=0.8)
        axes.plot(rows["true"], rows["recovered"], ".", color=BLUE, markersize=3)
        set_parameter_axis(axes, "x", f"true {name}", build_space(study, [name]))
        set_parameter_axis(axes, "y", "recovered", build_space(study, [name]))


def _draw_matrices(figure: Figure, result: RecoveryResult) -> None:
    largest, labels = result.matrices[-1], list(result.studies)
    figure.set_figheight(1.8 + 0.4 * len(labels))
    panels: Any = (
        (largest.confusion, "data from", "fitted best by"),
        (largest.inversion, "fitted best by", "data from"),
    )
    for axes, (matrix, y_label, x_label) in zip(figure.subplots(1, 2), panels, strict=True):
        rates = np.array([list(row.values()) for row in matrix.values()], float)
        axes.pcolormesh(labels, labels, rates, cmap="Blues", vmin=0, vmax=1)
        for (row, column), rate in np.ndenumerate(rates):
            text = MISSING_CELL if np.isnan(rate) else f"{rate:.0%}"
            colour = "white" if rate > 0.6 else "black"
            axes.text(column, row, text, color=colour, ha="center", va="center")
        axes.set_xticks(range(len(labels)), labels, rotation=30, ha="right")
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.invert_yaxis()


def _draw_rates(figure: Figure, result: RecoveryResult) -> None:
    axes, sizes = figure.subplots(), [matrix.participants for matrix in result.matrices]
    axes.axhline(MIN_RECOVERY_RATE, color=GREY, linestyle="--", linewidth=0.8)
    for index, label in enumerate(result.studies):
        colour, style = get_series_style(index)
        rates = [matrix.confusion[label][label] for matrix in result.matrices]
        axes.plot(sizes, rates, style, color=colour, label=label)
    axes.set(xscale="log", xlabel="participants", ylabel="fitted best by itself", ylim=(0, 1.03))
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
