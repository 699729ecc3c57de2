"""The text of a fit's intervals."""

import numpy as np

from catfit.config.study import Study
from catfit.fitting.methods.registry import get_method
from catfit.fitting.uncertainty.density import describe_intervals
from catfit.fitting.uncertainty.result import FitIntervals, Interval, Uncertainty
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.document import Document, Table


def add_intervals(document: Document, study: Study, uncertainty: Uncertainty | None) -> Document:
    """Return a fit's `document` with the tables and methods of any intervals."""
    if not uncertainty:
        return document
    if len(uncertainty.fits) == 1:
        tables = _build_single_fit_tables(uncertainty.fits[0], uncertainty.level, study)
    elif study.has_cell_fits:
        tables = [_build_cell_table(uncertainty)]
    else:
        tables = [_build_median_table(uncertainty)]
    description = get_method(study).density_descriptions[uncertainty.kernel]
    methods = [
        describe_intervals(description, uncertainty.level, uncertainty.replications),
        "Each profile was minimised over the other parameters by differential evolution.",
    ]
    return document._replace(
        tables=document.tables + [table for table in tables if table.rows],
        methods=document.methods + methods,
    )


def _format_interval(interval: Interval, spec: str) -> tuple[str, str]:
    return f"{interval.median:{spec}}", f"{interval.low:{spec}} to {interval.high:{spec}}"


def _build_single_fit_tables(fit: FitIntervals, level: float, study: Study) -> list[Table]:
    header = ("median", f"{level:.0%} interval")
    parameter_rows = [
        (name, *_format_interval(interval, ".3g"), interval.status)
        for name, interval in fit.parameters.items()
    ]
    statistic_rows = [
        (name, *_format_interval(interval, "z.3f"))
        for name, interval in fit.predictions.items()
        if not get_paradigm(study).is_control(name)
    ]
    contrast_rows = [(name, *_format_interval(item, ".3g")) for name, item in fit.contrasts.items()]
    contrast_note = "Equal values give a ratio of 1, or a difference of 0."
    note = "Of the model's value in a very large experiment."
    return [
        Table("Intervals for parameters", ("parameter", *header, "verdict"), parameter_rows),
        Table("Intervals for contrasts", ("contrast", *header), contrast_rows, contrast_note),
        Table("Intervals for statistics", ("statistic", *header), statistic_rows, note),
    ]


def _build_cell_table(uncertainty: Uncertainty) -> Table:
    rows = [
        (name, fit.participant, *_format_interval(interval, ".3g"), interval.status)
        for fit in uncertainty.fits
        for name, interval in fit.parameters.items()
    ]
    header = ("parameter", "cell", "median", f"{uncertainty.level:.0%} interval", "verdict")
    note = "They assume that a cell's people share the parameters, and are too narrow otherwise."
    return Table("Intervals for parameters", header, rows, note)


def _build_median_table(uncertainty: Uncertainty) -> Table:
    rows: list[tuple[str, ...]] = []
    for name in uncertainty.fits[0].parameters if uncertainty.fits else ():
        intervals = [fit.parameters[name] for fit in uncertainty.fits]
        medians = np.median([(item.low, item.median, item.high) for item in intervals], axis=0)
        identified_count = sum(interval.status == "identified" for interval in intervals)
        cells = _format_interval(Interval.from_quantiles(medians), ".3g")
        rows.append((name, *cells, f"{identified_count} of {len(intervals)}"))
    header = ("parameter", "median", f"{uncertainty.level:.0%} interval", "identified")
    note = "Medians over the fits. intervals.parquet has each fit's, and its predictions."
    return Table("Intervals for parameters", header, rows, note)
