"""The figures of a fit to statistics."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from catfit.config.cell_names import strip_cell
from catfit.config.references import find_sample_reference
from catfit.fitting.methods.statistics.cell_figures import build_cell_figures
from catfit.fitting.methods.statistics.loss import compute_standardized_residuals
from catfit.fitting.methods.statistics.result import BestFit, FitResult
from catfit.fitting.problem import build_space
from catfit.models.core.columns import Row
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.curves import draw_learning_curves
from catfit.reporting.figures import (
    BLUE,
    GREY,
    ORANGE,
    PANEL_COLUMN_COUNT,
    FigureSpec,
    add_top_legend,
    create_panels,
    set_log_ticks,
    set_parameter_axis,
)
from catfit.storage.run_directory import RunDirectory

_MAX_CONVERGENCE_CURVES = 200
_TARGETS_CAPTION = (
    "Each target's distance from the simulated value. The band holds the acceptable distances."
)
_LEARNING_CAPTION = (
    "Accuracy by block. Human values have their tolerances, or two bootstrap errors."
)
_CONVERGENCE_CAPTION = (
    "Each start's lowest loss so far on its search replications (left), and the finalists' losses "
    "on fresh ones (right). Points above the line had been fitted to their start's random numbers."
)
_REGION_CAPTION = (
    "Each finalist's parameters, over their whole ranges, and a statistic that it predicts. This "
    "is what the search found, not a confidence region."
)


class _FitData(NamedTuple):
    result: FitResult
    best: BestFit
    finalists: Sequence[Row]
    starts: Sequence[Row]


def build_fit_figures(result: FitResult, directory: RunDirectory) -> list[FigureSpec]:
    """Return the figures of `result`, without those of any intervals."""
    if not (best := result.best):
        return []
    finalists = result.exclude_failed(directory.read_table("finalists").to_pylist())
    data = _FitData(result, best, finalists, directory.read_table("starts").to_pylist())
    figures = [FigureSpec("fit_against_targets", _TARGETS_CAPTION, _draw_residuals, data)]
    if result.groups:
        figures += build_cell_figures(result.groups, get_paradigm(result.study))
    elif best.curves:
        figures.append(FigureSpec("learning_curve", _LEARNING_CAPTION, _draw_learning_curve, data))
        figures += get_paradigm(result.study).build_figures({"human": result.human, "fitted": best})
    return [
        *figures,
        FigureSpec("convergence", _CONVERGENCE_CAPTION, _draw_convergence, data),
        FigureSpec("acceptable_region", _REGION_CAPTION, _draw_acceptable_region, data),
    ]


def _draw_residuals(figure: Figure, data: _FitData) -> None:
    study, published = data.result.study, data.result.published
    figure.set_figheight(1.2 + 0.4 * len(study.targets))
    axes, rows = figure.subplots(), np.arange(len(study.targets))
    compute_residuals = partial(compute_standardized_residuals, targets=study.targets)
    limit = study.search.acceptable_within
    axes.axvspan(-limit, limit, color="0.93")
    axes.axvline(0, color="black", linewidth=1, label="human")
    if fits := [compute_residuals(row) for row in data.finalists if row["acceptable"]]:
        y_values = np.tile(rows, len(fits))
        axes.plot(np.ravel(fits), y_values, "|", color=GREY, markersize=11, label="acceptable fits")
    if published and not published.runaways:
        label = "published parameters"
        axes.plot(compute_residuals(published.statistics), rows, "s", color=ORANGE, label=label)
    axes.plot(compute_residuals(data.best.statistics), rows, "o", color=BLUE, label="fitted")
    labels = [f"{name} ({target.value:.3g})" for name, target in study.targets.items()]
    axes.set_yticks(rows, labels)
    axes.set(xlabel="simulated − human, in tolerances", ylim=(len(rows) - 0.5, -0.5))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, columnspacing=1, handlelength=1)


def _draw_learning_curve(figure: Figure, data: _FitData) -> None:
    result, axes = data.result, figure.subplots()
    draw_learning_curves(
        axes, {"human": result.human, "published parameters": result.published, "fitted": data.best}
    )
    reference_values = find_sample_reference(result.study).human
    points = {name: (value, 0.0) for name, value in reference_values.items()}
    points |= {name: (item.value, item.tolerance) for name, item in result.study.targets.items()}
    label, block_count = "human", len(data.best.curves["accuracy_by_block"].values)
    for name, block in (("accuracy_first_block", 1), ("accuracy_last_block", block_count)):
        if name in points and not result.human:
            axes.errorbar(block, *points[name], fmt="kD", fillstyle="none", capsize=3, label=label)
            label = "_nolegend_"
    axes.legend()


def _draw_convergence(figure: Figure, data: _FitData) -> None:
    left_axes, right_axes = figure.subplots(1, 2)
    best_start = [row for row in data.starts if row["start"] == data.best.start]
    for rows, style in (
        (data.starts[:_MAX_CONVERGENCE_CURVES], {"color": GREY, "linewidth": 0.7}),
        (best_start, {"color": BLUE, "label": "the winner's start"}),
    ):
        for row in (row for row in rows if row["improved_at"]):
            steps = np.append(row["improved_at"], row["candidates"] - 1) + 1
            left_axes.step(
                steps, [*row["improved_to"], row["improved_to"][-1]], where="post", **style
            )
    left_axes.set(xlabel="candidates in the start", ylabel="lowest loss so far", yscale="log")
    left_axes.legend()

    for rows, marker, colour, label in _group_finalists(data.finalists):
        if rows:
            losses = np.transpose([(row["search_loss"], row["loss"]) for row in rows])
            right_axes.plot(*losses, marker, color=colour, markersize=3, label=label)
    right_axes.set(xlabel="loss in the search", ylabel="loss on fresh replications")
    right_axes.loglog()
    diagonal = right_axes.get_xlim()
    right_axes.plot(diagonal, diagonal, color="black", linewidth=0.6, scalex=False, scaley=False)
    right_axes.legend()
    for axis in (left_axes.yaxis, right_axes.xaxis, right_axes.yaxis):
        set_log_ticks(axis)


def _draw_acceptable_region(figure: Figure, data: _FitData) -> None:
    study, best, paradigm = data.result.study, data.best, get_paradigm(data.result.study)
    predictions = [
        name
        for key in (*paradigm.key_statistics, *map(strip_cell, best.statistics))
        for name in best.statistics
        if strip_cell(name) == key
        if name not in study.targets and not paradigm.is_control(name)
    ]
    statistic = predictions[0] if predictions else "loss"
    panels = create_panels(figure, len(study.ranges), sharey=True)
    winner_row = best.parameters | best.statistics | {"loss": best.loss}
    groups = (*_group_finalists(data.finalists), ([winner_row], "*", ORANGE, "winner"))
    for axes, name in zip(panels, study.ranges, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for (rows, marker, colour, label), size in zip(groups, (3, 3, 11), strict=True):
            points = np.array([(row[name], row[statistic]) for row in rows], float).reshape(-1, 2)
            axes.plot(*points.T, marker, color=colour, markersize=size, label=label)
        set_parameter_axis(axes, "x", name, build_space(study, [name]))
    for axes in panels[::PANEL_COLUMN_COUNT]:
        axes.set(ylabel=statistic)
    add_top_legend(figure, panels[0], 1 - 0.25 / figure.get_figheight(), ncols=3)


def _group_finalists(finalists: Sequence[Row]) -> list[tuple[list[Row], str, str, str]]:
    """Return the rows, marker, colour and label of the unacceptable and the acceptable ones."""
    scored = [row for row in finalists if row["status"] == "ok"]
    return [
        ([row for row in scored if not row["acceptable"]], "x", GREY, "not acceptable"),
        ([row for row in scored if row["acceptable"]], "o", BLUE, "acceptable"),
    ]
