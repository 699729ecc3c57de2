"""The figures of a fit's intervals."""

from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from catfit.config.study import Study
from catfit.fitting.methods.registry import get_method
from catfit.fitting.problem import build_space
from catfit.fitting.uncertainty.result import Uncertainty, compute_median_correlations
from catfit.reporting.figures import BLUE, GREY, FigureSpec, create_panels, set_parameter_axis
from catfit.storage.arrow import split_by_fit
from catfit.storage.run_directory import RunDirectory

_MAX_PROFILED_FITS = 100
_MAX_PAIRED_PARAMETERS = 8
_PROFILES_CAPTION = (
    "How much the loss rises when one parameter is held and the others are fitted again, with a "
    "line for each fit. A profile that stays under the dashed line leaves its parameter "
    "unidentified. For a single fit, the band is the interval."
)
_TRADE_OFFS_CAPTION = "Draws of each pair of parameters. A slanting or bent cloud is a trade-off."
_CORRELATIONS_CAPTION = (
    "The correlation between the draws of each pair of parameters, as its median over the fits."
)


def build_interval_figures(
    study: Study, uncertainty: Uncertainty | None, directory: RunDirectory
) -> list[FigureSpec]:
    """Return the profiles, and for several parameters their trade-offs or correlations."""
    if not (uncertainty and uncertainty.fits):
        return []
    figures = [
        FigureSpec("profiles", _PROFILES_CAPTION, _draw_profiles, study, uncertainty, directory)
    ]
    if len(uncertainty.fits) == 1 and 1 < len(study.ranges) <= _MAX_PAIRED_PARAMETERS:
        figures.append(
            FigureSpec("trade_offs", _TRADE_OFFS_CAPTION, _draw_trade_offs, study, directory)
        )
    elif len(study.ranges) > 1:
        figures.append(
            FigureSpec(
                "correlations", _CORRELATIONS_CAPTION, _draw_correlations, study, uncertainty
            )
        )
    return figures


def _draw_profiles(
    figure: Figure, study: Study, uncertainty: Uncertainty, directory: RunDirectory
) -> None:
    from catfit.fitting.uncertainty.intervals import compute_profile_threshold  # imports SciPy

    fits, panels = uncertainty.fits, create_panels(figure, len(study.ranges), sharey=True)
    threshold = compute_profile_threshold(get_method(study), uncertainty.level)
    style = "o-" if len(fits) == 1 else "-"
    for _, rows in islice(split_by_fit(directory.read_table("profiles")), _MAX_PROFILED_FITS):
        values, loss, indices = (rows[name].to_numpy() for name in ("held_at", "loss", "start"))
        loss_increase = np.minimum(loss - np.nan_to_num(loss.min()), 100 * threshold)
        for index, axes in enumerate(panels):
            mask = indices == index
            axes.plot(
                values[mask], loss_increase[mask], style, color=BLUE, ms=3, lw=len(fits) ** -0.3
            )
    for axes, name in zip(panels, study.ranges, strict=True):
        axes.axhline(threshold, color=GREY, linestyle="--", linewidth=0.8)
        if len(fits) == 1:
            axes.axvspan(fits[0].parameters[name].low, fits[0].parameters[name].high, color="0.92")
        set_parameter_axis(axes, "x", name, build_space(study, [name]))
        axes.set(ylim=(-0.3 * threshold, 8 * threshold))
    figure.supylabel("rise in loss", fontsize="medium")


def _draw_trade_offs(figure: Figure, study: Study, directory: RunDirectory) -> None:
    from catfit.fitting.uncertainty.posterior import Draws  # imports SciPy

    names = list(study.ranges)
    draws = Draws.from_table(directory.read_table("draws"), names)
    assert draws
    candidates, grid_size = draws.resample(400), len(names) - 1
    figure.set_figheight(min(7.2, 1.5 + 1.5 * grid_size))
    panels = figure.subplots(grid_size, grid_size, sharex="col", sharey="row", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        if column > row:
            axes.remove()
            continue
        axes.plot(candidates[:, column], candidates[:, row + 1], ".", color=BLUE, markersize=2)
        for axis_name, name in (("x", names[column]), ("y", names[row + 1])):
            set_parameter_axis(axes, axis_name, name, build_space(study, [name]), tick_count=2)
        axes.label_outer()


def _draw_correlations(figure: Figure, study: Study, uncertainty: Uncertainty) -> None:
    correlations = compute_median_correlations(uncertainty.fits)
    figure.set_figheight(4.5)
    axes, names = figure.subplots(), list(study.ranges)
    figure.colorbar(axes.pcolormesh(names, names, correlations, cmap="PuOr", vmin=-1, vmax=1))
    axes.tick_params("x", rotation=90)
    axes.invert_yaxis()
