"""The result of a fit to statistics."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from catfit.fitting.results import SearchResult, Span
from catfit.models.core.columns import Row
from catfit.reporting.document import Document
from catfit.reporting.results import Result, SimulatedSummary, StatisticValues, Summary
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec

type Verdict = Literal["met", "missed", "undetermined"]


class ScoredSummary(SimulatedSummary):
    """One parameter set's statistics, with their loss against the targets."""

    loss: float | None
    acceptable: bool


class BestFit(ScoredSummary):
    """The winner, measured on replications that were not used to select it.

    If `refined`, its parameters were moved from those of the finalist with this start and number.
    """

    start: int
    number: int
    refined: bool = False


class AcceptableFits(Result):
    """Ranges over the acceptable finalists. They are neither exhaustive nor intervals."""

    count: int
    starts: int
    parameters: dict[str, Span]
    statistics: dict[str, Span]


class CellFit(Result):
    """The winner in one cell of `data.by`, under names without the cell.

    Attributes:
        participants: The people with a scored trial in the cell.
        loss: The part of the winner's loss that comes from the cell's targets.
    """

    levels: dict[str, str]
    participants: int
    loss: float
    parameters: dict[str, float]
    human: Summary = Field(repr=False)
    fitted: Summary = Field(repr=False)


class FitResult(SearchResult):
    """A fit to statistics.

    Attributes:
        best: None if every finalist diverged or left a target undefined.
        verdict: None without `best`, and in runs of version 0.1.0.
        published: A paper's parameters, simulated on the same replications as `best`.
        passed_over: The start and number of each finalist that failed on later replications.
        groups: The cells of `data.by`, if there is a `best`.
    """

    kind: Literal["fit"] = "fit"
    best: BestFit | None
    verdict: Verdict | None = None
    acceptable: AcceptableFits
    published: ScoredSummary | None = Field(repr=False)
    passed_over: list[tuple[int, int]] = Field(repr=False)
    groups: list[CellFit] = Field([], repr=False)

    def exclude_failed(self, finalists: Iterable[Row]) -> list[Row]:
        """Return the finalists that are not `passed_over`."""
        return [row for row in finalists if (row["start"], row["number"]) not in self.passed_over]

    @property
    def best_parameters_by_fit(self) -> dict[int, dict[str, float]]:
        return {0: self.best.parameters} if self.best else {}

    @property
    def best_loss(self) -> float | None:
        return self.best.loss if self.best else None

    def build_fit_document(self) -> Document:
        from catfit.fitting.methods.statistics.report import build_fit_document

        return build_fit_document(self)

    def build_fit_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.fitting.methods.statistics.figures import build_fit_figures

        return build_fit_figures(self, directory)

    def get_metrics(self) -> StatisticValues:
        best = {"loss": self.best.loss, **self.best.statistics} if self.best else {}
        return {**super().get_metrics(), "acceptable_fits": self.acceptable.count, **best}

    def get_tags(self) -> dict[str, Any]:
        return {"catfit.acceptable": self.best.acceptable} if self.best else {}

    def get_best_parameters(self) -> dict[str, float]:
        return {name: self.best.parameters[name] for name in self.study.ranges} if self.best else {}

    def get_best_start(self) -> int | None:
        return self.best.start if self.best else None
