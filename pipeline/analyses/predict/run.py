"""Predict every recorded trial at fixed parameters, in this process."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catfit.analyses.predict.result import PredictionResult
from catfit.config.paths import resolve_output_file
from catfit.config.reading import override_conditions, read_study_or_table
from catfit.config.study import LikelihoodSettings, Search
from catfit.data.trial_table import TrialLabeler
from catfit.fitting.methods.likelihood.method import LikelihoodMethod
from catfit.fitting.methods.likelihood.predictions import PredictionRequest, iter_predictions
from catfit.fitting.methods.likelihood.scores import NegativeLogLikelihood
from catfit.fitting.streams import Stream
from catfit.models.core.estimates import Replications
from catfit.paradigms.binding import BoundStudy, bind_study
from catfit.reporting.results import split_options, to_json_value
from catfit.storage.tables.writing import write_trials

logger = logging.getLogger(__name__)

# Matches text that a spreadsheet would evaluate as a formula, excluding signed numbers.
_FORMULA_PATTERN = r"^([=@\t\r]|[+-].*[^\d.,+-]|[+-].*[+-])"


def predict(
    study: Any,
    *,
    data: Any = None,
    model: Any = None,
    task: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    by: str | list[str] | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> PredictionResult:
    """Predict each response from all trials before it. The result's `table()` has the rows.

    Args:
        study: A TOML file, a mapping with its keys, a `Study`, or a table of trials.
        data: A table of trials, as a path or a DataFrame, in place of the study's.
        model: The model, in place of the study's.
        task: The task, in place of the study's.
        fixed: Parameters and options, added to the study's. The rest keep their defaults.
        by: The condition columns, in place of `data.by`.
        seed: The seed of the bounded observer's particles.
        out: A .csv or .parquet file to which the table is streamed.
        overwrite: Whether `out` may be replaced if it exists.

    Raises:
        InputError: An argument, the study, the model or the table is invalid, or `out` exists.
    """
    path = None if out is None else resolve_output_file(out, overwrite)
    settings, table = read_study_or_table(
        study, data, model=model, task=task, fixed=fixed, seed=seed
    )
    bound = bind_study(override_conditions(settings, by), table, with_bins=True)
    assert bound.dataset
    request, labeler, totals = _build_request(bound), TrialLabeler(bound.dataset), _Totals()

    def iter_tables() -> Iterator[pa.Table]:
        return (rows for _, rows in iter_predictions(labeler, [request]))

    if path:
        tables = totals.add_tables(iter_tables())
        write_trials(
            path, map(_escape_formulas, tables) if path.suffix.lower() == ".csv" else tables
        )
    kept_tables = [] if path else list(totals.add_tables(iter_tables()))
    if totals.diverged_count:
        logger.warning(
            "The model diverged: %d rows have no prediction, and only a lapse's probability.",
            totals.diverged_count,
        )
    result = PredictionResult(
        model=bound.model.spec.name,
        task=bound.study.task,
        **split_options(request.values),
        rows=totals.row_count,
        trials=totals.counts[0],
        held_out_trials=totals.counts[1],
        log_likelihood=to_json_value(totals.sums[0]),
        held_out_log_likelihood=to_json_value(totals.sums[1]) if totals.counts[1] else None,
        rows_after_divergence=totals.diverged_count,
        out=str(path) if path else None,
        data=bound.dataset.report,
        study=bound.study,
    )
    result._build_table = lambda: pa.concat_tables(kept_tables or iter_tables())
    return result


class _Totals:
    """Running totals of a table. `counts` and `sums` are indexed by `held_out`."""

    def __init__(self) -> None:
        self.row_count = self.diverged_count = 0
        self.counts, self.sums = np.zeros(2, np.int64), np.zeros(2)

    def add_tables(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield `tables`, adding each to the totals."""
        for table in tables:
            scored = table.select(["held_out", "log_probability"]).filter(table["scored"])
            is_held_out, log_probability = (column.to_numpy() for column in scored.columns)
            self.counts += np.bincount(is_held_out, minlength=2)
            self.sums += np.bincount(is_held_out, log_probability, minlength=2)
            self.row_count += len(table)
            distribution = table.columns[table.column_names.index("predicted_accuracy") + 1 :]
            is_missing = [column.is_null().to_numpy() for column in distribution]
            self.diverged_count += int(np.all(is_missing, axis=0).sum())
            yield table


def _build_request(bound: BoundStudy) -> PredictionRequest:
    """Use the particles of a fit's finalists, so that its parameters give its log likelihood."""
    study, model = bound.study, bound.model
    values = model.resolve_fixed_values(study.fixed, ())
    budget = LikelihoodMethod().get_default_budget(bound, 1) | study.search.get_explicit_values()
    particle_count = Search.parse(budget).finalist_replications
    return PredictionRequest(
        model=model,
        loss=NegativeLogLikelihood((study.likelihood or LikelihoodSettings()).held_out_blocks),
        values=model.spec.resolve_values(values),
        replications=Replications(particle_count, study.seed, (Stream.FINALISTS,)),
        sequence_indices=np.arange(len(bound.participants)),
    )


def _escape_formulas(table: pa.Table) -> pa.Table:
    escape = partial(pc.replace_substring_regex, pattern=_FORMULA_PATTERN, replacement=r"'\1")
    columns = [escape(column) if column.type == pa.string() else column for column in table.columns]
    return pa.table(columns, escape(pa.array(table.column_names)).to_pylist())
