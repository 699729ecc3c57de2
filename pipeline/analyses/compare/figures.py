"""The figure of a comparison of models."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from catfit.analyses.compare.report import list_compared_statistics
from catfit.analyses.compare.result import ComparisonResult
from catfit.config.cell_names import strip_cell
from catfit.fitting.methods.registry import get_method
from catfit.fitting.results import ComparedModel, ScoreDisplay
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.figures import BLUE, GREY, PANEL_COLUMN_COUNT, FigureSpec, create_panels


def build_comparison_figures(result: ComparisonResult) -> list[FigureSpec]:
    """Return one figure with panels of the scores and the statistics, if any model has a fit."""
    if all(model.loss is None for model in result.models):
        return []
    scores = get_method(result.study).build_score_display(result.study, result)
    return [FigureSpec(scores.figure_name, scores.caption, _draw_comparison, result, scores)]


def _draw_comparison(figure: Figure, result: ComparisonResult, scores: ScoreDisplay) -> None:
    models, targets = result.models, result.study.targets
    names = [
        name
        for name in list_compared_statistics(result)
        if name in targets
        or strip_cell(name) in get_paradigm(result.study).key_statistics
        or (result.human.get(name) is not None and name == strip_cell(name))
        or result.directions.get(name) in ("negative", "positive")
    ]
    score_panel, *statistic_panels = create_panels(figure, 1 + len(names), sharey=True)
    row_count = math.ceil((1 + len(names)) / PANEL_COLUMN_COUNT)
    title_height = 0.8 if targets and result.groups else 0.65
    figure.set_figheight(row_count * (title_height + 0.16 * len(models)) + 0.2)
    score_panel.set_yticks(range(len(models)), [model.model for model in models])
    score_panel.set(ylim=(len(models) - 0.5, -0.5))
    _draw_scores(score_panel, scores)
    for axes, name in zip(statistic_panels, names, strict=True):
        _draw_predictions(axes, models, name)
        _draw_human_value(axes, result, name)
        axes.set_title((f"{name}*" if name in targets else name).replace("[", "\n[", 1))
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(3))


def _draw_scores(axes: Any, scores: ScoreDisplay) -> None:
    values, errors = np.array(scores.bars, float).T
    axes.barh(range(len(values)), values, 0.6, xerr=2 * errors, color=GREY)
    if scores.baseline_value is not None:
        axes.axvline(scores.baseline_value, color="black", linestyle="--", linewidth=1)
        axes.use_sticky_edges = False
    axes.set_title(scores.panel_title)


def _draw_predictions(axes: Any, models: Sequence[ComparedModel], name: str) -> None:
    for row, model in enumerate(models):
        if span := model.spans.get(name):
            axes.plot([span.low, span.high], [row, row], color=BLUE, alpha=0.35, linewidth=5)
    values = [model.predicted.statistics.get(name) if model.predicted else None for model in models]
    axes.plot(np.array(values, float), range(len(models)), "o", color=BLUE, markersize=4)


def _draw_human_value(axes: Any, result: ComparisonResult, name: str) -> None:
    if (value := result.human.get(name)) is not None:
        radius = 2 * (result.human_errors.get(name) or 0)
        axes.axvspan(value - radius, value + radius, color="0.9", zorder=0)
        axes.axvline(value, color="black", linewidth=1)
    elif direction := result.directions.get(name):
        limit = 1.1 * np.abs(axes.get_xlim()).max()
        axes.axvspan(0, limit if direction == "positive" else -limit, color="0.9", zorder=0)
        axes.set(xlim=(-limit, limit))
