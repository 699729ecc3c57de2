"""The result of a comparison of models."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from catfit.analyses.models import MultiModelResult
from catfit.fitting.results import ModelRanking
from catfit.reporting.document import Document
from catfit.reporting.results import StatisticValues
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec


class ComparisonResult(MultiModelResult, ModelRanking):
    """`human` holds human values, and `directions` qualitative effects without a known value."""

    kind: Literal["compare"] = "compare"
    human: StatisticValues = Field(repr=False)
    human_errors: StatisticValues = Field(repr=False)
    directions: dict[str, str] = Field(repr=False)

    def build_document(self) -> Document:
        from catfit.analyses.compare.report import build_comparison_document

        return build_comparison_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.analyses.compare.figures import build_comparison_figures

        return build_comparison_figures(self)

    def get_metrics(self) -> StatisticValues:
        return {f"loss_{model.folder.name}": model.loss for model in self.models}
