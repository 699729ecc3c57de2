"""Draw people's responses, and any model's predictions, from a table of trials."""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from catfit.reporting.figures import BLUE, GREEN, ORANGE, PURPLE, FigureSpec, set_log_ticks
from catfit.reporting.trial_means import (
    BIN_COUNT,
    MAX_SEQUENCES,
    TrialMeans,
)

MAX_CELL_PANELS = 12
_MAX_TICK_LABELS = 24
_MAX_LEGEND_CATEGORIES = 16
_MAX_ANNOTATED_CATEGORIES = 8
_MAX_LABEL_LENGTH = 24
_COLOURS = {"people": "black", "model": BLUE}
_PROPORTION_LIMITS = (-0.04, 1.04)


def build_trial_figures(means: TrialMeans) -> list[FigureSpec]:
    """Return the figures for which `means` has data."""
    figures = []
    if means.by_target.empty and means.by_stimulus.empty:
        return []
    has_model = "model" in means.by_target
    caption_suffix = " Scored trials are pooled over participants."
    if has_model:
        caption_suffix += (
            " The model predicts each from the trials before it, in held-out blocks too."
        )

    def add_panels(name: str, caption: str, draw: Callable[..., None], frame: pd.DataFrame) -> None:
        if not frame.empty:
            cells = frame.index.unique(0)
            if len(cells) > MAX_CELL_PANELS:
                caption += f" The first {MAX_CELL_PANELS} of {len(cells)} cells are shown."
            panels = {cell: frame.loc[cell] for cell in cells[:MAX_CELL_PANELS]}
            figures.append(FigureSpec(name, caption + caption_suffix, draw, panels, means))

    if means.conditions:
        caption = "Accuracy by block in each condition, of those who have trials in that block."
        add_panels("learning_curves_by_condition", caption, _draw_accuracy, means.by_block)
    if ("people", "mean") in means.by_target:
        caption = "The mean response to each target, with one SD."
        caption += " The model's are those of responses that are no lapse." if has_model else ""
        add_panels("response_against_target", caption, _draw_productions, means.by_target)
    else:
        caption = "The proportion of each response to each target."
        add_panels("confusion_matrix", caption, _draw_confusions, means.by_target)
    if means.items:
        caption = "The proportion of responses to each item."
        add_panels("responses_by_item", caption, _draw_items, means.by_stimulus)
    else:
        binning = f", in {BIN_COUNT} bins" if means.is_binned else ""
        caption = f"The proportion of responses against the stimulus{binning}."
        add_panels("psychometric_function", caption, _draw_psychometric, means.by_stimulus)
    if not means.by_sequence.empty:
        labels = means.by_sequence.index.unique(0)
        caption = "Accuracy by block, with one panel for each participant and any problem."
        caption += f" Only the first {MAX_SEQUENCES} are shown." if means.has_more_sequences else ""
        panels = {label: means.by_sequence.loc[label] for label in labels}
        draw = partial(_draw_accuracy, max_columns=6)
        figures.append(FigureSpec("accuracy_by_participant", caption, draw, panels, means))
    return figures


def _draw_accuracy(
    figure: Figure, panels: dict[str, pd.DataFrame], means: TrialMeans, max_columns: int = 3
) -> None:
    for axes, frame in _create_grid(figure, panels, max_columns, "block", "proportion correct"):
        for agent in _list_agents(frame):
            style = _get_style(agent, _COLOURS[agent], is_sparse=len(frame) < 3)
            axes.plot(frame.index, frame[agent, "accuracy"], **style)
        axes.set_ylim(_PROPORTION_LIMITS)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    _add_legend(figure, frame, _COLOURS)


def _draw_productions(figure: Figure, panels: dict[str, pd.DataFrame], means: TrialMeans) -> None:
    for axes, frame in _create_grid(figure, panels, 3, "target", "response"):
        agents = _list_agents(frame)
        for index, agent in enumerate(agents):
            mean = frame[agent, "mean"]
            sd = np.sqrt((frame[agent, "square"] - mean**2).clip(lower=0))
            x_values = frame.index + 0.12 * (index - (len(agents) - 1) / 2)
            axes.errorbar(x_values, mean, sd, elinewidth=1, **_get_style(agent, _COLOURS[agent]))
        _set_labels(axes.xaxis, means.categories)
    _add_legend(figure, frame, _COLOURS)


def _draw_confusions(figure: Figure, panels: dict[str, pd.DataFrame], means: TrialMeans) -> None:
    (frame,), indices = panels.values(), range(len(means.categories))
    agents = _list_agents(frame)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(1.2 + 3 * len(agents), 3.4)
    all_axes = figure.subplots(1, len(agents), sharey=True, squeeze=False)[0]
    for axes, agent in zip(all_axes, agents, strict=True):
        values = frame[agent].reindex(index=indices, columns=indices).to_numpy(float)
        image = axes.imshow(
            values, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto"
        )
        for (row, column), value in np.ndenumerate(values):
            if len(values) <= _MAX_ANNOTATED_CATEGORIES and not np.isnan(value):
                colour = "white" if value > 0.6 else "black"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", c=colour, size=7)
        axes.set(title=agent, xlabel="response")
        _set_labels(axes.xaxis, means.categories)
    _set_labels(all_axes[0].yaxis, means.categories)
    all_axes[0].set_ylabel("target")
    figure.colorbar(image, ax=all_axes, label="proportion of responses", shrink=0.8)


def _draw_psychometric(figure: Figure, panels: dict[str, pd.DataFrame], means: TrialMeans) -> None:
    colours = _choose_category_colours(means.categories)
    for axes, frame in _create_grid(figure, panels, 2, "stimulus", "proportion of responses"):
        for index, colour in colours.items():
            for agent in _list_agents(frame):
                axes.plot(frame.index, frame[agent, index], **_get_style(agent, colour))
            axes.plot(frame.index, frame["people", index], ":", color=colour, linewidth=0.7)
        axes.set(ylim=_PROPORTION_LIMITS, xscale="log" if means.is_logarithmic else "linear")
    if means.is_logarithmic:
        set_log_ticks(axes.xaxis)
    _add_legend(figure, frame, {}, {means.categories[i]: colour for i, colour in colours.items()})


def _draw_items(figure: Figure, panels: dict[str, pd.DataFrame], means: TrialMeans) -> None:
    items = means.items
    colours, max_columns = _choose_category_colours(means.categories), 3 if len(items) <= 8 else 1
    for axes, frame in _create_grid(figure, panels, max_columns, "item", "proportion of responses"):
        for index, colour in colours.items():
            for agent in _list_agents(frame):
                style = _get_style(agent, colour, is_sparse=True) | {"linestyle": "none"}
                axes.plot(frame[agent, index].reindex(items).to_numpy(), **style)
        axes.set(ylim=_PROPORTION_LIMITS, xlim=(-0.5, len(items) - 0.5))
        _set_labels(axes.xaxis, items, max_count=len(items))
    figure.set_figheight(
        figure.get_figheight() + 0.06 * min(max(map(len, items)), _MAX_LABEL_LENGTH)
    )
    _add_legend(figure, frame, {}, {means.categories[i]: colour for i, colour in colours.items()})


def _create_grid(
    figure: Figure, panels: dict[str, pd.DataFrame], max_columns: int, x_label: str, y_label: str
) -> list[tuple[Any, pd.DataFrame]]:
    """Return titled axes, with shared scales, for each of `panels`."""
    row_count = math.ceil(len(panels) / max_columns)
    column_count = math.ceil(len(panels) / row_count)
    figure.set_layout_engine("constrained")
    figure.set_figheight(1 + row_count * min(2.2, 6 / column_count))
    grid = list(
        figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).flat
    )
    for index in range(len(panels), len(grid)):
        grid[index].remove()
        grid[index - column_count].xaxis.set_tick_params(labelbottom=True)
    for axes, title in zip(grid, panels, strict=False):
        axes.set_title(textwrap.fill(title, 84 // column_count, max_lines=3, placeholder="…"))
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    return list(zip(grid, panels.values(), strict=False))


def _list_agents(frame: pd.DataFrame) -> list[str]:
    return [agent for agent in _COLOURS if agent in frame]


def _get_style(agent: str, colour: Any, is_sparse: bool = False) -> dict[str, Any]:
    """People are points. The model is a line, with dashes at its points if `is_sparse`."""
    if agent == "people":
        return {"color": colour, "marker": "o", "markersize": 3, "linestyle": "none", "zorder": 3}
    marker = "_" if is_sparse else "none"
    return {"color": colour, "marker": marker, "markersize": 10, "markeredgewidth": 1.5}


def _choose_category_colours(categories: Sequence[str]) -> dict[int, Any]:
    """Return the colours by category index. Of two categories, only the second is drawn."""
    if len(categories) == 2:
        return {1: BLUE}
    if len(categories) <= 4:
        return dict(enumerate((BLUE, ORANGE, GREEN, PURPLE)[: len(categories)]))
    return dict(enumerate(mpl.colormaps["turbo"](np.linspace(0.05, 0.95, len(categories)))))


def _add_legend(
    figure: Figure,
    frame: pd.DataFrame,
    agent_colours: dict[str, str],
    category_colours: dict[str, Any] | None = None,
) -> None:
    """Add a legend of the agents and at most `_MAX_LEGEND_CATEGORIES` subsampled categories."""
    labels = _list_agents(frame)
    handles = [Line2D([], [], **_get_style(a, agent_colours.get(a, "black"))) for a in labels]
    entries = list((category_colours or {}).items())
    for label, colour in entries[:: max(1, math.ceil(len(entries) / _MAX_LEGEND_CATEGORIES))]:
        labels.append(f"response {_shorten(label)}")
        handles.append(Line2D([], [], color=colour, marker="s", linestyle="none"))
    column_count = max(1, 100 // (max(map(len, labels)) + 6))
    figure.legend(handles, labels, loc="outside upper center", ncols=column_count, fontsize=8)


def _set_labels(axis: Any, labels: Sequence[str], max_count: int = _MAX_TICK_LABELS) -> None:
    """Put `labels` at the integers from 0, or a regular sample of at most `max_count` of them."""
    step = math.ceil(len(labels) / max_count)
    texts = [_shorten(label) for label in labels[::step]]
    axis.set_ticks(range(0, len(labels), step), texts)
    if axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 24:
        axis.set_tick_params(labelrotation=90, labelsize=7)


def _shorten(label: str) -> str:
    """Elide the centre of a long `label`: labels often differ in their prefix or suffix."""
    half = _MAX_LABEL_LENGTH // 2
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:half]}…{label[1 - half :]}"
