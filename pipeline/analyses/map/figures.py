"""The figures of a map."""

import math

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from catfit.analyses.map.counts import SLICE_COUNT
from catfit.analyses.map.result import MapResult
from catfit.reporting.figures import FigureSpec, add_top_legend, get_series_style
from catfit.storage.run_directory import RunDirectory

_FREQUENCIES_CAPTION = "The proportion of candidates that show each pattern, with its 95% interval."
_LEGEND_COLUMN_COUNT = 4


def build_map_figures(result: MapResult, directory: RunDirectory) -> list[FigureSpec]:
    """Return the frequencies, and each model's pattern proportions by range slice."""
    figures = [FigureSpec("shares", _FREQUENCIES_CAPTION, _draw_frequencies, result)]
    slices = directory.read_table("slices")
    for number, label in enumerate(result.studies, 1):
        caption = (
            f"For {label}, the proportion that shows each pattern in each tenth of each range."
        )
        name = f"where_in_the_ranges_{number}"
        figures.append(FigureSpec(name, caption, _draw_slices, result, label, slices))
    return figures


def _draw_frequencies(figure: Figure, result: MapResult) -> None:
    models, rows = result.models, np.arange(len(result.patterns))
    regions = {"of the whole range": [model.overall for model in models]}
    if any(model.among_acceptable for model in models):
        regions["of acceptable fits"] = [model.among_acceptable for model in models]
    figure.set_figheight(1.2 + len(rows) * (0.2 + 0.06 * len(models)))
    panels = figure.subplots(1, len(regions), sharey=True, squeeze=False)[0]
    for axes, (region, frequencies_by_model) in zip(panels, regions.items(), strict=True):
        for index, frequencies in enumerate(frequencies_by_model):
            if proportions := [frequency.shown for frequency in frequencies.values()]:
                value, low, high = np.array([(p.share, p.low, p.high) for p in proportions]).T
                colour, style = get_series_style(index)
                y_values = rows + 0.7 * ((index + 0.5) / len(models) - 0.5)
                axes.hlines(y_values, low, high, color=colour)
                axes.plot(value, y_values, style[0], color=colour, ms=4, label=models[index].model)
        axes.set_yticks(rows + 0.5, minor=True)
        axes.grid(axis="y", which="minor", color="0.92")
        axes.tick_params("y", which="both", length=0)
        axes.set(xlabel=f"proportion {region}", xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_yticks(rows, list(result.patterns))
    legend_height = 0.25 * math.ceil(len(models) / _LEGEND_COLUMN_COUNT)
    top = 1 - legend_height / figure.get_figheight()
    add_top_legend(figure, panels[0], top, ncols=_LEGEND_COLUMN_COUNT)


def _draw_slices(figure: Figure, result: MapResult, label: str, slices: pa.Table) -> None:
    rows = slices.filter(slices["model"].to_numpy() == label)
    names, pattern_count = list(result.studies[label].ranges), len(result.patterns)
    proportions = rows["shown"].to_numpy() / np.maximum(rows["candidates"].to_numpy(), 1)
    figure.set_figheight(1.3 + 0.2 * pattern_count)
    axes, matrix = figure.subplots(), proportions.reshape(pattern_count, -1)
    image = axes.imshow(matrix, "Blues", aspect="auto", vmin=0, vmax=1, interpolation="none")
    edges = SLICE_COUNT * np.arange(len(names)) - 0.5
    axes.vlines(edges[1:], -0.5, pattern_count - 0.5, color="black", linewidth=0.8)
    axes.set_xticks(edges + SLICE_COUNT / 2, names, rotation=20, ha="right")
    axes.set_yticks(range(pattern_count), list(result.patterns))
    axes.set(xlabel="each range, from its lower to its upper bound", title=label)
    figure.colorbar(image, format=PercentFormatter(1))
