"""The text of a fit by likelihood."""

import numpy as np

from catfit.config.study import Study
from catfit.fitting.findings import describe_sampler
from catfit.fitting.methods.likelihood.findings import get_fit_noun
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.fitting.results import Score
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    describe_data,
    format_number,
    format_range,
)

_SCORE_HEADER = ("parameters", "log likelihood", "AIC", "BIC", "held-out log likelihood")
_MAX_FIT_ROWS = 1000


def uses_warm_starts(study: Study) -> bool:
    """Return whether later starts begin near the maxima found for any other participants."""
    search = study.search
    return study.has_individual_fits and search.sampler == "gradient" and search.starts > 1


def build_likelihood_document(result: LikelihoodResult) -> Document:
    """Return the document of `result`, without any intervals."""
    study, label = result.study, result.study.label
    scope = f"fitted to each {get_fit_noun(study)}" if study.has_individual_fits else "pooled"
    scope += " in each cell" if study.has_cell_fits else ""
    headline, tables = f"{label}, {scope}", []
    if result.best and result.baseline:
        total = Score.model_validate(result.best.statistics)
        headline += f": log likelihood {total.log_likelihood:,.1f} on {total.trials:,} responses"
        if total.held_out_trials:
            headline += f", with {total.held_out_trials:,} more held out"
        rows = [
            (label, *_format_score(total)),
            ("no-learning baseline", *_format_score(result.baseline)),
        ]
        note = f"Compare only with results whose data hash is also {result.data_hash[:12]}."
        tables.append(Table("Scores", ("model", *_SCORE_HEADER), rows, note))
    if result.fits:
        tables += [_build_parameter_table(result), _build_prediction_table(result)]
        tables.append(_build_fit_table(result))
    return Document(
        f"{label} on the {study.task} task, by likelihood",
        [f"{headline}.", *describe_data(result.data)],
        [table for table in tables if table.rows],
        describe_likelihood_search(study),
    )


def describe_likelihood_search(study: Study) -> list[str]:
    """Return sentences on the likelihood, the held-out blocks, the search and the baseline."""
    assert study.likelihood
    block_count = study.likelihood.held_out_blocks
    held_out = (
        f" but each participant's last {block_count or 'fifth of'}" if block_count != 0 else ""
    )
    sentences = [
        "Each participant's trials were replayed through the model, and each response was scored "
        "before the model learned from that trial. Parameters maximise the likelihood of "
        f"all{held_out} blocks.",
        f"For each fit: {describe_sampler(study)}",
    ]
    if uses_warm_starts(study):
        sentences.append(
            "The later half of the starts began near the fits of any other participants."
        )
    return sentences + get_paradigm(study).describe_likelihood(study)


def _format_score(score: Score) -> tuple[str, ...]:
    values = score.log_likelihood, score.aic, score.bic, score.held_out_log_likelihood
    return (f"{score.free_parameters:,}", *(format_number(value, ",.1f") for value in values))


def _build_parameter_table(result: LikelihoodResult) -> Table:
    rows, has_several_fits = [], len(result.fits) > 1
    for name in result.fits[0].parameters:
        low, median, high = np.percentile([f.parameters[name] for f in result.fits], [25, 50, 75])
        bounds = result.study.ranges.get(name)
        quartiles = f"{low:.2g} to {high:.2g}" if bounds and has_several_fits else MISSING_CELL
        rows.append((name, format_range(bounds), f"{median:.4g}", quartiles))
    centre_name = "median" if has_several_fits else "fitted"
    header = ("parameter", "searched", centre_name, "interquartile range")
    return Table("Parameters", header, rows).drop_empty_columns()


def _build_prediction_table(result: LikelihoodResult) -> Table:
    human, predicted, paradigm = result.human, result.predicted, get_paradigm(result.study)
    rows = []
    if human and predicted:
        rows = [
            (name, human.format_statistic(name), predicted.format_statistic(name))
            for name, value in human.statistics.items()
            if value is not None and paradigm.is_observable(name) and not paradigm.is_control(name)
        ]
    note = "Simulated: the fits on their participants' whole trial orders."
    return Table("Statistics, not fitted", ("statistic", "human", "simulated"), rows, note)


def _build_fit_table(result: LikelihoodResult) -> Table:
    rows = [
        (fit.participant, *_format_score(fit.score)[1:], *_format_score(fit.baseline)[3:])
        for fit in result.fits[:_MAX_FIT_ROWS]
    ]
    header = (
        get_fit_noun(result.study),
        *_SCORE_HEADER[1:],
        "baseline's BIC",
        "baseline's held-out",
    )
    note = "participants.parquet has every fit, with its parameters."
    return Table("Fits", header, rows, note, in_terminal=False)
