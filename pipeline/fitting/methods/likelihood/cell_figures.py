"""The figure of a likelihood fit's cells."""

import numpy as np
from matplotlib.figure import Figure

from catfit.config.cell_names import format_cell
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.problem import build_space
from catfit.reporting.figures import BLUE, FigureSpec, create_panels, set_parameter_axis

_CAPTION = "Each fit's parameters by cell, over the range searched. A line is the cell's median."


def build_cell_figures(result: LikelihoodResult) -> list[FigureSpec]:
    """Return the figure of the parameters by cell, if there are cells."""
    figure = FigureSpec("parameters_by_cell", _CAPTION, _draw_parameters, result)
    return [figure] if result.groups else []


def _draw_parameters(figure: Figure, result: LikelihoodResult) -> None:
    study, cells, parameters = result.study, result.groups, result.best_parameters_by_fit
    panels = create_panels(figure, len(study.ranges), sharey=True)
    figure.set_figheight(figure.get_figheight() * max(len(cells) / 8, 1))
    for axes, name in zip(panels, study.ranges, strict=True):
        for row, cell in enumerate(cells):
            values = [parameters[fit_id][name] for fit_id in cell.fit_ids]
            jitter = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
            axes.plot(values, row + jitter, "o", color=BLUE, markersize=2.5)
            axes.vlines(cell.parameters[name].median, row - 0.4, row + 0.4, color="black")
        set_parameter_axis(axes, "x", name, build_space(study, [name]))
    panels[0].set_yticks(range(len(cells)), [format_cell(cell.levels) for cell in cells])
    panels[0].set(ylim=(len(cells) - 0.5, -0.5), ylabel=", ".join(cells[0].levels))
