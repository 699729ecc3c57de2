"""The figures of a description."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from catfit.analyses.describe.report import select_accuracy_names
from catfit.analyses.describe.result import DescriptionResult, Group
from catfit.data.conditions import format_levels
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.curves import build_learning_curve, to_arrays
from catfit.reporting.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    FigureSpec,
    create_panels,
    set_integer_ticks,
)
from catfit.reporting.results import Curve

_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, "#D55E00", "#56B4E9", "black", GREY)
_MARKERS = "os^Dv<>p"
_MAX_PANELS, _MAX_DETAILED_CELLS = 12, 8

type Panel = tuple[str, Mapping[str, Group]]  # a title, and the groups by legend label


def build_figures(result: DescriptionResult) -> list[FigureSpec]:
    """Return the figures by condition, then those of all trials, then those of each cell."""
    summaries, paradigm, groups = {"human": result}, get_paradigm(result.study), result.groups
    figures = _build_condition_figures(result) if groups else []
    if (overall := result.overall) and _needs_details(result, overall):
        figures.append(_build_learning_figure("learning_curve", result, [overall]))
    else:
        figures.append(build_learning_curve(summaries))
    if overall and "response_time" in overall.statistics:
        caption = "Mean response time by block, in the table's unit, with two standard errors."
        panels = _arrange_panels(groups or [overall])
        figures.append(FigureSpec("response_times", caption, _draw_response_times, panels))
    figures += paradigm.build_figures(summaries)
    for number, group in enumerate(groups if len(groups) <= _MAX_DETAILED_CELLS else (), 1):
        label = format_levels(group.levels)
        for figure in paradigm.build_figures({label: group}):
            figure.name = f"{figure.name}_group_{number}"
            figure.caption = f"{label}. {figure.caption}"
            figures.append(figure)
    return figures


def _needs_details(result: DescriptionResult, group: Group) -> bool:
    return group.has_attrition or result.is_carried_forward or "accuracy_test" in group.statistics


def _build_condition_figures(result: DescriptionResult) -> list[FigureSpec]:
    groups = result.groups
    caption = "Mean accuracy of the participants in each condition, with two standard errors."
    return [
        _build_learning_figure("learning_curves_by_condition", result, groups),
        FigureSpec("accuracy_by_condition", caption, _draw_accuracy, groups),
    ]


def _build_learning_figure(
    name: str, result: DescriptionResult, groups: Sequence[Group]
) -> FigureSpec:
    panels, sentences = _arrange_panels(groups), ["Accuracy by block, with two standard errors."]
    if result.is_carried_forward:
        sentences.append("Criterion performance is carried forward for those who reached it.")
    if "accuracy_test" in groups[0].statistics:
        sentences.append("Open markers and dashed lines are test trials, without feedback.")
    if any(group.has_attrition for group in groups):
        sentences.append("Below, the participants with recorded trials in each block.")
    if (drawn_count := sum(len(lines) for _, lines in panels)) < len(groups):
        sentences.append(f"These are the first {drawn_count} of {len(groups)} conditions.")
    arguments = panels, result.is_carried_forward
    return FigureSpec(name, " ".join(sentences), _draw_learning_curves, *arguments)


def _arrange_panels(groups: Sequence[Group]) -> list[Panel]:
    """Return a line for each level of the first column, in a panel for each of the others'."""
    lines = defaultdict[str, list[tuple[str, Group]]](list)
    for group in groups:
        levels = list(group.levels.items())
        title = format_levels(dict(levels[1:])) if levels[1:] else ""
        lines[title].append((format_levels(dict(levels[:1])) if levels else "human", group))
    panels: list[Panel] = [
        (title, dict(batch))
        for title, members in lines.items()
        for batch in batched(members, len(_COLOURS), strict=False)
    ]
    return panels[:_MAX_PANELS]


def _assign_styles(panels: Sequence[Panel]) -> dict[str, dict[str, Any]]:
    """Return the colour and marker of each label, which are the same in every panel."""
    labels = dict.fromkeys(label for _, lines in panels for label in lines)
    return {
        label: {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, label in enumerate(labels)
    }


def _draw_learning_curves(figure: Figure, panels: Sequence[Panel], is_carried: bool) -> None:
    styles = _assign_styles(panels)
    has_attrition = any(group.has_attrition for _, lines in panels for group in lines.values())
    y_label = "proportion correct,\ncarried forward" if is_carried else "proportion correct"
    all_axes = _create_axes(figure, len(panels), 3.0 if has_attrition else 2.2)
    for axes, (title, lines) in zip(all_axes, panels, strict=True):
        handles = {}
        for label, group in lines.items():
            curves = group.curves
            test = curves.get("test_accuracy_by_block")
            name = "training_accuracy_by_block" if test and not is_carried else "accuracy_by_block"
            handles[label] = _draw_curve(axes, curves[name], **styles[label])
            if test:
                _draw_curve(axes, test, **styles[label], linestyle="--", markerfacecolor="white")
        if "accuracy_test" in group.statistics:
            test_style = {"color": GREY, "marker": "o", "markerfacecolor": "white", "ms": 4}
            handles["test"] = axes.plot([], [], "--", **test_style)[0]
        _label_panel(axes, title, y_label, handles, len(panels))
        if has_attrition:
            _draw_participant_counts(axes, lines, styles)


def _draw_participant_counts(
    curve_axes: Any, lines: Mapping[str, Group], styles: Mapping[str, dict[str, Any]]
) -> None:
    """Draw the participant counts in the lower part of the area of `curve_axes`."""
    grid = curve_axes.get_subplotspec().subgridspec(2, 1, height_ratios=(5, 2), hspace=0.12)
    curve_axes.set_subplotspec(grid[0])
    curve_axes.set(xlabel="")
    curve_axes.tick_params(labelbottom=False)
    axes = curve_axes.figure.add_subplot(grid[1], sharex=curve_axes)
    for label, group in lines.items():
        counts = group.participants_by_block
        axes.step(np.arange(len(counts)) + 1, counts, where="mid", color=styles[label]["color"])
    axes.set(xlabel="block", ylabel="participants", ylim=(0, None))
    set_integer_ticks(axes.yaxis)


def _draw_response_times(figure: Figure, panels: Sequence[Panel]) -> None:
    styles = _assign_styles(panels)
    for axes, (title, lines) in zip(_create_axes(figure, len(panels), 2.2), panels, strict=True):
        handles = {
            label: _draw_curve(axes, group.curves["response_time_by_block"], **styles[label])
            for label, group in lines.items()
        }
        _label_panel(axes, title, "mean response time", handles, len(panels))


def _draw_accuracy(figure: Figure, groups: Sequence[Group]) -> None:
    figure.set_figheight(1.2 + 0.22 * len(groups))
    names = select_accuracy_names(groups)
    all_axes = figure.subplots(1, len(names), sharex=True, sharey=True, squeeze=False)[0]
    for axes, name in zip(all_axes, names, strict=True):
        values = np.array([group.statistics[name] for group in groups], float)
        errors = np.array([group.standard_errors[name] for group in groups], float)
        axes.errorbar(values, range(len(groups)), xerr=2 * errors, fmt="o", color=BLUE, ms=4)
        axes.set(title=name, xlabel="proportion correct", ylim=(len(groups) - 0.5, -0.5))
    all_axes[0].set_yticks(range(len(groups)), [format_levels(group.levels) for group in groups])


def _create_axes(figure: Figure, count: int, row_height: float) -> list[Any]:
    all_axes = create_panels(figure, count, sharex=True, sharey=True)
    figure.set_figheight(0.8 + row_height * all_axes[0].get_gridspec().nrows)
    return all_axes


def _draw_curve(axes: Any, curve: Curve, **style: Any) -> Any:
    """Draw `curve` with two standard errors, and return its line."""
    values, errors = to_arrays(curve)
    blocks, colour = np.arange(len(values)) + 1, style["color"]
    band = values - 2 * errors, values + 2 * errors
    axes.fill_between(blocks, *band, color=colour, alpha=0.15, linewidth=0)
    # A band is invisible at a point without a neighbour.
    is_missing = np.pad(np.isnan(values), 1, constant_values=True)
    is_isolated = is_missing[:-2] & is_missing[2:]
    axes.vlines(blocks[is_isolated], *(edge[is_isolated] for edge in band), color=colour, lw=1)
    return axes.plot(blocks, values, ms=4 if np.isfinite(values).sum() < 50 else 0, **style)[0]


def _label_panel(
    axes: Any, title: str, y_label: str, handles: Mapping[str, Any], panel_count: int
) -> None:
    is_first_column = axes.get_subplotspec().is_first_col()
    axes.set(title=title, xlabel="block", ylabel=y_label if is_first_column else "")
    set_integer_ticks(axes.xaxis)
    outside_legend = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    axes.legend(
        handles.values(), handles, **(outside_legend if panel_count == 1 else {"fontsize": 7})
    )
