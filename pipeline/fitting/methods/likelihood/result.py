"""The result of a fit by likelihood."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
from pydantic import Field

from catfit.fitting.methods.likelihood.cell_result import CellSummary
from catfit.fitting.results import Score, SearchResult
from catfit.reporting.contrasts import Contrast
from catfit.reporting.document import Document
from catfit.reporting.results import Result, StatisticValues, Summary
from catfit.storage.run_directory import CorruptFileError, RunDirectory
from catfit.storage.run_layout import TRIAL_PREDICTIONS
from catfit.storage.tracking import Record

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec

MAX_PARTICIPANT_RUNS = 200  # in MLflow


class ParticipantFit(Result):
    """One participant's fit, or the pooled one.

    Attributes:
        starts_agreeing: The number of starts within 0.5 of the fit's log likelihood.
        held_out_runaways: The number of participants with divergence in held-out trials.
    """

    fit_id: int
    participant: str
    parameters: dict[str, float]
    score: Score
    baseline: Score
    starts_agreeing: int
    held_out_runaways: int = 0


class OverallFit(Result):
    """Parameters are the medians over the fits. The loss and the statistics are their sums."""

    parameters: dict[str, float]
    loss: float
    statistics: StatisticValues


class LikelihoodResult(SearchResult):
    """A fit by likelihood. Scores are comparable between results with the same `data_hash`.

    Attributes:
        best: None if some participant has no fit.
        unfitted: The participants for whom no candidate had a finite likelihood.
        predicted: The fits, simulated on their participants' trial orders.
        categories: The category labels in the table `trial_predictions`, in order.
        prediction_rows: The row count of that table.
        groups: The cells of the conditions that are constant within each sequence.
        contrasts: Of the participants' parameters between those cells.
    """

    kind: Literal["likelihood"] = "likelihood"
    best: OverallFit | None
    baseline: Score | None
    fits: list[ParticipantFit] = Field(repr=False)
    unfitted: list[str]
    predicted: Summary | None = Field(repr=False)
    categories: list[str] = Field([], repr=False)
    prediction_rows: int = Field(0, repr=False)
    groups: list[CellSummary] = Field([], repr=False)
    contrasts: list[Contrast] = Field([], repr=False)

    @property
    def best_parameters_by_fit(self) -> dict[int, dict[str, float]]:
        return {fit.fit_id: fit.parameters for fit in self.fits}

    @property
    def best_loss(self) -> float | None:
        return self.best.loss if self.best else None

    def table(self, name: str = "candidates") -> pa.Table:
        table = super().table(name)
        if name == TRIAL_PREDICTIONS:
            self._validate_prediction_rows(len(table))
        return table

    def iter_prediction_parts(self, directory: RunDirectory) -> Iterator[pa.Table]:
        """Yield the parts of `trial_predictions`; raise `CorruptFileError` if any is missing."""
        row_count = 0
        for part in map(directory.read_part, directory.list_parts(TRIAL_PREDICTIONS)):
            row_count += len(part)
            yield part
        self._validate_prediction_rows(row_count)

    def _validate_prediction_rows(self, row_count: int) -> None:
        if row_count != self.prediction_rows:
            raise CorruptFileError(
                f"{TRIAL_PREDICTIONS} in {self.folder} has {row_count:,} rows, expected "
                f"{self.prediction_rows:,}; repeating the fit repairs it"
            )

    def build_fit_document(self) -> Document:
        from catfit.fitting.methods.likelihood.cell_report import add_cell_tables
        from catfit.fitting.methods.likelihood.report import build_likelihood_document

        return add_cell_tables(build_likelihood_document(self), self)

    def build_fit_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.fitting.methods.likelihood.cell_figures import build_cell_figures
        from catfit.fitting.methods.likelihood.figures import build_likelihood_figures

        return build_likelihood_figures(self, directory) + build_cell_figures(self)

    def get_metrics(self) -> StatisticValues:
        best = {"loss": self.best.loss, **self.best.statistics} if self.best else {}
        baseline = {f"baseline_{name}": value for name, value in self.baseline or ()}
        return {**super().get_metrics(), **best, **baseline}

    def get_best_parameters(self) -> dict[str, float]:
        if not self.best or self.study.has_separate_fits:
            return {}
        return {name: self.best.parameters[name] for name in self.study.ranges}

    def build_child_records(self) -> list[Record]:
        fits = self.fits[:MAX_PARTICIPANT_RUNS] if self.study.has_separate_fits else []
        kind = "cell" if self.study.has_cell_fits else "participant"
        return [
            Record(
                key=f"fit{fit.fit_id}",
                name=f"{kind} {fit.participant}"[:200],
                parameters={name: fit.parameters[name] for name in self.study.ranges},
                metrics={**dict(fit.score), "baseline_log_likelihood": fit.baseline.log_likelihood},
                tags={"catfit.kind": kind},
            )
            for fit in fits
        ]
