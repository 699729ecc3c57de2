"""The parts of results that every fit method shares."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from catfit.config.cell_names import format_cell
from catfit.config.data import DataReport
from catfit.config.study import Study
from catfit.fitting.uncertainty.result import Uncertainty
from catfit.reporting.document import MISSING_CELL, Document, Table
from catfit.reporting.results import Result, RunResult, StatisticValues, Summary
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.fitting.resolved import ResolvedStudy
    from catfit.reporting.figures import FigureSpec


class SearchResult(RunResult):
    """A fit's result. `human` describes the table of trials, if it has statistics."""

    candidates: int
    resumed_candidates: int
    runaway_candidates: int
    undefined_candidates: int
    finalists: int
    replications: int
    data: DataReport | None
    human: Summary | None = Field(repr=False)
    study: Study = Field(repr=False)
    seeds: dict[str, Any] = Field(repr=False)
    data_hash: str = Field(repr=False)
    uncertainty: Uncertainty | None = None

    @property
    def best_parameters_by_fit(self) -> dict[int, dict[str, float]]:
        """The parameters of each fit that has a best candidate, by `fit_id`."""
        raise NotImplementedError

    @property
    def best_loss(self) -> float | None:
        """The loss summed over the fits, or None unless each has a best candidate."""
        raise NotImplementedError

    def build_fit_document(self) -> Document:
        """Return the document without the intervals."""
        raise NotImplementedError

    def build_fit_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        """Return the figures without those of the intervals."""
        raise NotImplementedError

    def build_document(self) -> Document:
        from catfit.fitting.uncertainty.report import add_intervals

        return add_intervals(self.build_fit_document(), self.study, self.uncertainty)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.fitting.uncertainty.figures import build_interval_figures

        intervals = build_interval_figures(self.study, self.uncertainty, directory)
        return self.build_fit_figures(directory) + intervals

    @property
    def interval_level(self) -> float | None:
        return self.uncertainty.level if self.uncertainty else None

    def get_interval_metrics(self) -> StatisticValues:
        return self.uncertainty.get_metrics() if self.uncertainty else {}

    def get_metrics(self) -> StatisticValues:
        return {
            "candidates": self.candidates,
            "runaway_candidates": self.runaway_candidates,
            "search_seconds": self.seconds.search,
        }


class Span(Result):
    """The lowest and highest value found. `open` means that the targets leave it unconstrained."""

    low: float
    high: float
    open: bool


class Score(Result):
    """Likelihood scores. `trials` were fitted, and AIC and BIC count `free_parameters`."""

    trials: int
    held_out_trials: int
    free_parameters: int
    log_likelihood: float
    held_out_log_likelihood: float | None
    aic: float
    bic: float

    @property
    def held_out_is_impossible(self) -> bool:
        """Whether a held-out response has probability 0."""
        return self.held_out_trials > 0 and self.held_out_log_likelihood is None


class Gap(Result):
    """A model's distance from the best one, with a standard error over any participants."""

    size: float
    standard_error: float | None


class ComparedModel(Result):
    """One model in a comparison. Its run is in `folder`, relative to the comparison's directory.

    Attributes:
        acceptable_at: For multiples of the tolerances, whether any fit found is acceptable.
        spans: Each statistic's range over the acceptable fits.
        best_for: The number of fits in which this model has the lowest BIC.
    """

    model: str
    folder: Path
    loss: float | None
    parameters: dict[str, float]
    predicted: Summary | None = Field(repr=False)
    missed: list[str] = Field([])
    acceptable_at: dict[int, bool] = Field({})
    spans: dict[str, Span] = Field({}, repr=False)
    score: Score | None = None
    bic_gap: Gap | None = None
    held_out_gap: Gap | None = None
    best_for: int | None = None


class ModelFit(NamedTuple):
    """A model's finished fit. `directory` is relative to the comparison's."""

    resolved: ResolvedStudy
    result: Any  # of the method's `result_type`
    directory: Path


class ModelInCell(Result):
    """A model's part of the loss in one cell. The gaps are to the best model of that cell."""

    model: str
    loss: float
    score: Score | None = None
    bic_gap: Gap | None = None
    held_out_gap: Gap | None = None


class ComparedCell(Result):
    """The models that have a fit in one cell, ordered from the best fit to the worst."""

    levels: dict[str, str]
    participants: int
    models: list[ModelInCell]


class ModelRanking(Result):
    """`models` are ordered from the best fit to the worst. `groups` are the cells of `data.by`."""

    models: list[ComparedModel]
    indistinguishable: list[str]
    baseline: Score | None
    findings: list[str]
    groups: list[ComparedCell] = Field([], repr=False)

    def build_cell_table(
        self, title: str, format_score: Callable[[ModelInCell], str], note: str = ""
    ) -> Table:
        """Return a table with a row for each of the `groups`, and a column for each model."""
        labels, rows = [model.model for model in self.models], []
        for cell in self.groups:
            texts = {model.model: format_score(model) for model in cell.models}
            scores = (texts.get(label, MISSING_CELL) for label in labels)
            rows.append((format_cell(cell.levels), f"{cell.participants:,}", *scores))
        header = (", ".join(self.groups[0].levels), "participants", *labels)
        return Table(title, header, rows, note)


class ScoreDisplay(NamedTuple):
    """A comparison's scores, as rows of its table and as the first panel of its figure.

    Attributes:
        rows: A label, a cell per model, and optionally a cell for the baseline.
        bars: The value and the standard error for each model.
        baseline_value: Where to draw the baseline among the bars.
        cell_tables: The scores in each cell of the conditions.
    """

    rows: list[tuple[str, ...]]
    table_note: str
    methods: list[str]
    figure_name: str
    caption: str
    panel_title: str
    bars: list[tuple[float | None, float | None]]
    baseline_value: float | None = None
    cell_tables: tuple[Table, ...] = ()
