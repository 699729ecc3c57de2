"""The human and the fitted curves in each cell of a design."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from catfit.data.conditions import format_levels
from catfit.fitting.methods.statistics.result import CellFit
from catfit.paradigms.base import Paradigm
from catfit.reporting.curves import draw_learning_curves
from catfit.reporting.figures import PANEL_COLUMN_COUNT, FigureSpec, create_panels

MAX_CELLS_WITH_FIGURES = 12  # beyond this, only the learning curves are drawn
_LEARNING_CAPTION = "Accuracy by block in each cell, with two standard errors."


def build_cell_figures(cells: Sequence[CellFit], paradigm: Paradigm) -> list[FigureSpec]:
    """Return the learning curves, then the paradigm's figures for each cell."""
    figures = [FigureSpec("learning_curve", _LEARNING_CAPTION, _draw_learning_curves, cells)]
    for number, cell in enumerate(cells if len(cells) <= MAX_CELLS_WITH_FIGURES else (), 1):
        for figure in paradigm.build_figures({"human": cell.human, "fitted": cell.fitted}):
            figure.name += f"_cell_{number}"
            figure.caption = f"{format_levels(cell.levels)}. {figure.caption}"
            figures.append(figure)
    return figures


def _draw_learning_curves(figure: Figure, cells: Sequence[CellFit]) -> None:
    panels = create_panels(figure, len(cells), sharex=True, sharey=True)
    for index, (axes, cell) in enumerate(zip(panels, cells, strict=True)):
        draw_learning_curves(axes, {"human": cell.human, "fitted": cell.fitted})
        axes.set_title(format_levels(cell.levels))
        axes.tick_params(labelbottom=True)
        axes.get_legend().set_visible(index == 0)
        axes.yaxis.label.set_visible(index % PANEL_COLUMN_COUNT == 0)
