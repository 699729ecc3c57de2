"""The figures of Mozer, Jones and Shettel, from simulations here."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from catfit.models.core.columns import Columns
from catfit.papers.mozer.result import MozerResult
from catfit.paradigms.ordered.figures import draw_push_table
from catfit.paradigms.ordered.production import ProductionParadigm
from catfit.reporting.figures import (
    BLUE,
    GREY,
    ORANGE,
    SERIES_STYLES,
    FigureSpec,
    add_top_legend,
    set_integer_ticks,
)
from catfit.storage.run_directory import RunDirectory

_CATEGORIES = (1, 2, 3, 4)
_PUSH_TABLES_CAPTION = (
    "The simulated mean deviation after a correct trial, centred for each target, with two "
    "standard errors. {push} Panels c to e are at those models' best fits, and f is at the "
    "published parameters with the pairwise constraint. In c and e, keeping only correct previous "
    "trials selects among learners with lasting errors, which bends the lines."
)
_MOVES_CAPTION = (
    "How far each prototype of mlga-distrib moves on a correct trial of each category, by the side "
    "of that category's prototype on which the exemplar fell. The black marks average both sides."
)
_TRIALS_CAPTION = (
    "One simulated run of mlga-distrib (a to c), with the categories out of bounds in grey, and "
    "means over replications (d to f). Pull and push are on correct trials."
)


def build_mozer_figures(result: MozerResult, directory: RunDirectory) -> list[FigureSpec]:
    """Return the paper's Figures 2, 4 and 5."""

    def read_pairwise_columns(name: str) -> Columns:
        table = directory.read_table(name)
        table = table.filter(np.array(table["constraint"].to_pylist()) == "pairwise")
        return {column: table[column].to_numpy() for column in table.column_names}

    moves, single_run, means = map(read_pairwise_columns, ("moves", "one_run", "by_trial"))
    push_caption = _PUSH_TABLES_CAPTION.format(push=ProductionParadigm.push.describe())
    return [
        FigureSpec("figure_2_push_tables", push_caption, _draw_push_tables, result),
        FigureSpec("figure_4_prototype_moves", _MOVES_CAPTION, _draw_moves, moves),
        FigureSpec("figure_5_trial_by_trial", _TRIALS_CAPTION, _draw_trials, single_run, means),
    ]


def _draw_push_tables(figure: Figure, result: MozerResult) -> None:
    figure.set_figheight(2.6)
    titles = {
        "kfu-local": "(c) kfu-local",
        "kfu-distrib": "(d) kfu-distrib",
        "mlga-local": "(e) mlga-local",
        "pairwise": "(f) mlga-distrib",
    }
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        draw_push_table(axes, result.simulated[name].curves["push_table"])
        axes.set_title(title)
        axes.set_xticks(_CATEGORIES)
        axes.label_outer()
    panels[1].legend(title="target", ncols=2, columnspacing=0.6, loc="upper center", fontsize=8)


def _draw_moves(figure: Figure, moves: Columns) -> None:
    figure.set_figheight(2.7)
    panels = figure.subplots(1, len(_CATEGORIES), sharey=True)
    bar_styles = {
        "above": {"color": BLUE, "label": "exemplar above its prototype"},
        "below": {"color": "white", "edgecolor": BLUE, "label": "exemplar below it"},
    }
    for category, axes in zip(_CATEGORIES, panels, strict=True):
        for side in (*bar_styles, "both"):
            mask = (moves["category"] == category) & (moves["side"] == side)
            points = moves["prototype"][mask], moves["move"][mask]
            if side in bar_styles:
                axes.bar(*points, width=0.55, **bar_styles[side])
            else:
                axes.plot(*points, "k_", markersize=19, markeredgewidth=2, label="mean")
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.set(title=f"after category {category}", xlabel="prototype", xticks=_CATEGORIES)
    panels[0].set(ylabel="move, in category widths")
    add_top_legend(figure, panels[0], 0.92, ncols=3)


def _draw_trials(figure: Figure, single_run: Columns, means: Columns) -> None:
    figure.set_figheight(6.4)
    left_panels, right_panels = figure.subplots(3, 2, sharex=True).T
    _draw_single_run(left_panels, single_run)
    _draw_trial_means(right_panels, means)


def _draw_single_run(panels: Any, columns: Columns) -> None:
    exemplar_axes, mean_axes, variance_axes = panels
    trial = columns["trial"]
    for category, (colour, style) in enumerate([(GREY, ".-"), *SERIES_STYLES, (GREY, ".-")]):
        if (mask := columns["target"] == category).any():
            points = trial[mask], columns["exemplar"][mask]
            exemplar_axes.plot(*points, style[0], color=colour, markersize=2, label=category)
        for axes, name in ((mean_axes, "mean"), (variance_axes, "variance")):
            axes.plot(trial, columns[f"{name}_{category}"], style[1:], color=colour, linewidth=0.9)
    exemplar_axes.set(title="(a) exemplars produced", ylabel="stimulus", ylim=(-0.2, 7.2))
    exemplar_axes.legend(
        title="target",
        ncols=4,
        loc="upper right",
        columnspacing=0.3,
        handletextpad=0,
        markerscale=2,
        borderaxespad=0,
        fontsize=8,
        title_fontsize=8,
    )
    mean_axes.set(title="(b) prototype means", ylabel="stimulus")
    variance_axes.set(title="(c) prototype variances", ylabel="variance", xlabel="trial")
    variance_axes.set_ylim(bottom=0)


def _draw_trial_means(panels: Any, columns: Columns) -> None:
    accuracy_axes, move_axes, posterior_axes = panels
    trial = columns["trial"]
    accuracy_axes.plot(trial, columns["correct"], color=BLUE, linewidth=0.9)
    accuracy_axes.set(title="(d) accuracy", ylabel="proportion correct")
    move_axes.axhline(0, color=GREY, linewidth=0.6)
    move_axes.plot(trial, columns["pull"], color=BLUE, linewidth=0.9, label="target (pull)")
    move_axes.plot(trial, -columns["push"], color=ORANGE, linewidth=0.9, label="neighbours (push)")
    move_axes.set(title="(e) prototype moves", ylabel="move toward the exemplar")
    move_axes.legend()
    posterior_axes.plot(trial, columns["posterior"], color=BLUE, linewidth=0.9)
    posterior_axes.set(title="(f) posterior of the exemplar's category")
    posterior_axes.set(ylabel="probability", xlabel="trial")
    set_integer_ticks(posterior_axes.xaxis)
