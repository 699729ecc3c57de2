"""The figure of an efficiency analysis."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from catfit.analyses.observe.result import EfficiencyAnalysis
from catfit.reporting.figures import SERIES_STYLES, FigureSpec, add_top_legend, get_series_style

_MAX_CONDITIONS = 48
EFFICIENCY_CAPTION = (
    "Mean trials to criterion of the learners (a) and of the ideal observer on the same trials "
    "(b), and the mean of their ratio (c), with one standard error. Censored observers are left "
    "out."
)


def build_efficiency_figures(analysis: EfficiencyAnalysis) -> list[FigureSpec]:
    """Return the figure of people's efficiency, or no figure above `_MAX_CONDITIONS`."""
    if len(analysis.conditions) > _MAX_CONDITIONS:
        return []
    return [FigureSpec("efficiency", EFFICIENCY_CAPTION, draw_efficiency, analysis, "people")]


def draw_efficiency(figure: Figure, analysis: EfficiencyAnalysis, learner_noun: str) -> None:
    """Draw three panels. The last of several factors gives separate lines, if it has few levels."""
    conditions, factors = analysis.conditions, list(analysis.conditions[0].condition)
    cells = [list(condition.condition.values()) or ["all"] for condition in conditions]
    has_lines = len(factors) > 1 and len({cell[-1] for cell in cells}) <= len(SERIES_STYLES)
    x_factors = slice(-1 if has_lines else None)
    x_labels = ["\n".join(cell[x_factors]) for cell in cells]
    line_labels = [cell[-1] if has_lines else "" for cell in cells]
    ticks, lines = list(dict.fromkeys(x_labels)), list(dict.fromkeys(line_labels))
    panels = {
        "human": (f"(a) {learner_noun}", "trials to criterion"),
        "observer": ("(b) ideal observer", "trials to criterion"),
        "efficiency": ("(c) efficiency", "observer's trials / learner's"),
    }
    for axes, (name, (title, unit)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for line_index, line in enumerate(lines):
            indices = [index for index, label in enumerate(line_labels) if label == line]
            means = [getattr(conditions[index], name) for index in indices]
            values = np.array([(mean.mean, mean.standard_error) for mean in means], float).T
            offset = 0.06 * (line_index - (len(lines) - 1) / 2)
            x_values = [ticks.index(x_labels[index]) + offset for index in indices]
            colour, style = get_series_style(line_index)
            style = style if has_lines else style[0]
            # The space keeps Matplotlib from hiding a label that begins with an underscore.
            label = f" {line}"
            axes.errorbar(x_values, *values, fmt=style, color=colour, ms=4, capsize=2, label=label)
        wrapped = ["\n".join(textwrap.wrap(tick, 16, max_lines=4)) for tick in ticks]
        axes.set_xticks(range(len(ticks)), wrapped, rotation=90 if len("".join(ticks)) > 22 else 0)
        axes.set(title=title, ylabel=unit, xlabel=", ".join(factors[x_factors]))
        axes.set(xlim=(-0.5, len(ticks) - 0.5), ylim=(0, 1.08 * axes.get_ylim()[1]))
    if has_lines:
        add_top_legend(figure, figure.axes[0], 0.93, ncols=len(lines))
