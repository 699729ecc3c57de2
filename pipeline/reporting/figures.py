"""The style of every figure, helpers for its axes, and its rendering to files."""

import io
import math
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from catfit.search.space import Space

# Okabe and Ito's colours, which colour-blind readers can distinguish. Line styles differ too.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#999999"
SERIES_STYLES = ((BLUE, "o-"), (ORANGE, "s--"), (GREEN, "^-."), (PURPLE, "D:"))
PANEL_COLUMN_COUNT = 3

_RC_PARAMS: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "catfit",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,  # a user's label may contain dollar signs
}
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class FigureSpec:
    """A figure that has not been drawn yet.

    Args:
        name: The stem of its file name, which is part of the released interface.
        caption: Its caption in the report.
        draw: Called as `draw(figure, *arguments)` with an empty `Figure`.
    """

    def __init__(self, name: str, caption: str, draw: Callable[..., None], *arguments: Any) -> None:
        self.name, self.caption, self._draw, self._arguments = name, caption, draw, arguments

    def render(self, formats: Iterable[str]) -> dict[str, bytes]:
        """Draw the figure, and return the file contents by format."""
        buffers = {name: io.BytesIO() for name in formats}
        with mpl.rc_context(_RC_PARAMS):
            figure = Figure(figsize=(7.2, 3.0), layout="tight")
            self._draw(figure, *self._arguments)
            for name, buffer in buffers.items():
                figure.savefig(buffer, format=name, metadata=_METADATA_WITHOUT_DATE.get(name))
        return {name: buffer.getvalue() for name, buffer in buffers.items()}


def get_series_style(index: int) -> tuple[str, str]:
    """Return a colour and a line style, in a unique combination for each of the first 16."""
    style_count = len(SERIES_STYLES)
    return (
        SERIES_STYLES[index % style_count][0],
        SERIES_STYLES[(index + index // style_count) % style_count][1],
    )


def create_panels(figure: Figure, count: int, **subplot_options: Any) -> list[Any]:
    """Return `count` axes in rows, and set the figure's height from the row count."""
    column_count = min(PANEL_COLUMN_COUNT, count)
    row_count = math.ceil(count / column_count)
    figure.set_figheight(0.7 + 2.0 * row_count)
    panels = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for axes in panels[count:]:
        axes.remove()
    return panels[:count]


def add_top_legend(figure: Figure, axes: Any, top: float, **legend_options: Any) -> None:
    """Put the legend of `axes` above all panels, which end at the relative height `top`."""
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", **legend_options)
    figure.set_layout_engine("tight", rect=(0, 0, 1, top))


def set_integer_ticks(axis: Any) -> None:
    """Put ticks only at integers."""
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def set_parameter_axis(
    axes: Any, axis_name: str, label: str, space: Space, tick_count: int | None = None
) -> None:
    """Make the "x" or "y" axis show the range of the one parameter in `space`, on its scale."""
    limits = space.from_unit(np.array([[-0.04], [1.04]]), clip=False)[:, 0]
    is_logarithmic = space.is_logarithmic[0]
    scale = "log" if is_logarithmic else "linear"
    axes.set(**{f"{axis_name}label": label, f"{axis_name}scale": scale})
    axes.set(**{f"{axis_name}lim": limits})
    if is_logarithmic:
        set_log_ticks(getattr(axes, f"{axis_name}axis"), tick_count)


def set_log_ticks(axis: Any, tick_count: int | None = None) -> None:
    """Label a log axis with plain numbers, which avoids Matplotlib's slow formula parser."""
    low, high = axis.get_view_interval()
    # More labels would overlap.
    tick_count = tick_count or (3 if axis.axis_name == "x" and high > 1e7 * low else 4)
    axis.set_major_locator(LogLocator(numticks=tick_count) if high > 30 * low else MaxNLocator(3))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
