"""The figures of a fit by likelihood."""

import numpy as np
from matplotlib.figure import Figure

from catfit.data.labels import get_natural_sort_key
from catfit.fitting.methods.likelihood.findings import get_fit_noun
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.problem import build_space
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.curves import build_learning_curve
from catfit.reporting.document import format_range
from catfit.reporting.figures import BLUE, GREY, FigureSpec, set_integer_ticks
from catfit.reporting.trial_figures import build_trial_figures
from catfit.reporting.trial_means import TrialSource, compute_trial_means
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import TRIAL_PREDICTIONS

_BASELINE_CAPTION = (
    "How much better than the no-learning baseline each {unit} is fitted (left) and predicted "
    "in the held-out blocks (right). Above the line, the model wins."
)
_PARAMETERS_CAPTION = "Where in the range that was searched each fit's parameters lie."


def build_likelihood_figures(result: LikelihoodResult, directory: RunDirectory) -> list[FigureSpec]:
    """Return the figures of `result`, without those of any intervals."""
    figures = []
    if len(result.fits) > 1:
        caption = _BASELINE_CAPTION.format(unit=get_fit_noun(result.study))
        figures.append(FigureSpec("against_the_baseline", caption, _draw_gains, result))
    if result.predicted:
        summaries = {"human": result.human, "fitted": result.predicted}
        figures.append(build_learning_curve(summaries))
        figures += get_paradigm(result.study).build_figures(summaries)
    if result.study.data and directory.list_parts(TRIAL_PREDICTIONS):
        source = TrialSource(
            read_tables=lambda: result.iter_prediction_parts(directory),
            categories=result.categories,
            conditions=result.study.conditions,
            sort_key=get_natural_sort_key,
            is_logarithmic=result.study.data.scale == "log",
        )
        figures += build_trial_figures(compute_trial_means(source))
    if result.fits:
        figures.append(FigureSpec("parameters", _PARAMETERS_CAPTION, _draw_parameters, result))
    return figures


def _draw_gains(figure: Figure, result: LikelihoodResult) -> None:
    fits = result.fits
    gains = {"baseline's BIC − model's": np.array([f.baseline.bic - f.score.bic for f in fits])}
    held_out = [(f.score.held_out_log_likelihood, f.baseline.held_out_log_likelihood) for f in fits]
    if np.isfinite(held_out_gain := np.subtract(*np.array(held_out, float).T)).any():
        gains["held-out log likelihood gained"] = held_out_gain
    panels = figure.subplots(1, len(gains), squeeze=False)[0]
    for axes, (label, values) in zip(panels, gains.items(), strict=True):
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(np.arange(len(values)) + 1, np.sort(values), "o", color=BLUE, markersize=3)
        axes.set(xlabel=f"{get_fit_noun(result.study)}s, in order of gain", ylabel=label)
        set_integer_ticks(axes.xaxis)


def _draw_parameters(figure: Figure, result: LikelihoodResult) -> None:
    ranges, axes = result.study.ranges, figure.subplots()
    figure.set_figheight(0.9 + 0.35 * len(ranges))
    values = np.array([[fit.parameters[name] for name in ranges] for fit in result.fits])
    rows, jitter = np.arange(len(ranges)), np.linspace(-0.3, 0.3, len(values) + 2)[1:-1, None]
    points = build_space(result.study).to_unit(values)
    axes.plot(points, rows + jitter, "o", color=BLUE, markersize=2.5)
    axes.set_yticks(rows, [f"{name} ({format_range(bounds)})" for name, bounds in ranges.items()])
    axes.set_xticks([0, 1], ["lower bound", "upper bound"])
    axes.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5), xlabel="on the scale searched")
