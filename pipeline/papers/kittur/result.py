"""The result of reproducing Kittur, Holyoak and Hummel."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from catfit.analyses.observe.result import EfficiencyAnalysis, MeanEstimate
from catfit.config.study import Kittur
from catfit.reporting.document import Document
from catfit.reporting.results import Result, RunResult, SimulatedSummary, StatisticValues
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec


class ObserverSensitivity(Result):
    """The ideal observer's trials to criterion by condition, at one block length and levels."""

    block: int
    levels: int
    trials: dict[str, MeanEstimate]


class KitturResult(RunResult):
    """`simulated_learners` are bounded observers with the parameters of `fitted`, not people."""

    kind: Literal["kittur"] = "kittur"
    experiment: Kittur
    orders: int
    observer: dict[str, MeanEstimate]
    sensitivity: list[ObserverSensitivity] = Field(repr=False)
    fitted: SimulatedSummary = Field(repr=False)
    fit_is_acceptable: bool
    simulated_learners: EfficiencyAnalysis = Field(repr=False)
    seed: int

    def build_document(self) -> Document:
        from catfit.papers.kittur.report import build_kittur_document

        return build_kittur_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.papers.kittur.figures import build_kittur_figures

        return build_kittur_figures(self)

    def get_metrics(self) -> StatisticValues:
        return {f"observer_trials_{name}": trials.mean for name, trials in self.observer.items()}
