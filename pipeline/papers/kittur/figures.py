"""The figures of the reproduction of Kittur, Holyoak and Hummel."""

from matplotlib.figure import Figure

from catfit.analyses.observe.figures import EFFICIENCY_CAPTION, draw_efficiency
from catfit.papers.kittur.result import KitturResult
from catfit.reporting.figures import SERIES_STYLES, FigureSpec, add_top_legend

_SENSITIVITY_CAPTION = (
    "The ideal observer's mean trials to criterion in each condition, for the two settings that "
    "the paper does not give. From blocks of 9 on, a block with one error passes."
)


def build_kittur_figures(result: KitturResult) -> list[FigureSpec]:
    """Return the observer's sensitivity, and the efficiency of the simulated learners."""
    return [
        FigureSpec("observer_sensitivity", _SENSITIVITY_CAPTION, _draw_sensitivity, result),
        FigureSpec(
            "efficiency_of_simulated_learners",
            f"Simulated learners, not the paper's participants. {EFFICIENCY_CAPTION}",
            draw_efficiency,
            result.simulated_learners,
            "simulated learners",
        ),
    ]


def _draw_sensitivity(figure: Figure, result: KitturResult) -> None:
    level_counts = sorted({row.levels for row in result.sensitivity})
    panels = figure.subplots(1, len(level_counts), sharey=True)
    for axes, level_count in zip(panels, level_counts, strict=True):
        rows = [row for row in result.sensitivity if row.levels == level_count]
        block_lengths = [row.block for row in rows]
        for condition, (colour, style) in zip(result.observer, SERIES_STYLES, strict=True):
            means, label = (
                [row.trials[condition].mean for row in rows],
                condition.replace("_", ", "),
            )
            axes.plot(block_lengths, means, style, color=colour, markersize=4, label=label)
        axes.set(title=f"{level_count} levels", xlabel="trials in a block", xticks=block_lengths)
    panels[0].set(ylabel="trials to criterion", ylim=(0, None))
    add_top_legend(figure, panels[0], 0.93, ncols=4, fontsize=8)
