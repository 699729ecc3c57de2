"""The result of a map."""

from typing import TYPE_CHECKING, Literal

from catfit.analyses.models import MultiModelResult
from catfit.analyses.proportions import Proportion
from catfit.reporting.document import Document
from catfit.reporting.results import Result, StatisticValues
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec


class PatternExample(Result):
    """A candidate that shows a pattern again on fresh replications, with those statistics."""

    parameters: dict[str, float]
    loss: float | None
    statistics: StatisticValues


class PatternFrequency(Result):
    """`undecided` is the proportion of candidates for which Monte Carlo error is too large."""

    shown: Proportion
    undecided: float | None
    example: PatternExample | None


class ModelMap(Result):
    """Frequencies over the whole range, and over the part of it where fits are acceptable."""

    model: str
    runaway: Proportion
    acceptable_candidates: int
    overall: dict[str, PatternFrequency]
    acceptable_draws: int
    among_acceptable: dict[str, PatternFrequency]


class MapResult(MultiModelResult):
    """`candidates` is per model, and `patterns` holds each pattern's condition."""

    kind: Literal["map"] = "map"
    candidates: int
    patterns: dict[str, str]
    models: list[ModelMap]

    def build_document(self) -> Document:
        from catfit.analyses.map.report import build_map_document

        return build_map_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.analyses.map.figures import build_map_figures

        return build_map_figures(self, directory)

    def get_metrics(self) -> StatisticValues:
        return {
            f"{name}_{index}": frequency.shown.share
            for index, model in enumerate(self.models)
            for name, frequency in model.overall.items()
        }
