"""The description of a table of trials."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from catfit.config.data import DataReport
from catfit.config.study import Study
from catfit.reporting.contrasts import Contrast
from catfit.reporting.document import Document
from catfit.reporting.results import RunResult, StatisticValues, Summary

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec
    from catfit.storage.run_directory import RunDirectory


class Group(Summary):
    """The trials of one cell. Standard errors are from the jackknife over participants.

    Attributes:
        levels: The label of each condition column.
        participants: The number of people, as in `participants_by_block`.
        trials: The number of scored trials.
        reached_criterion: The number of sequences that reached the criterion; None if the study
            has no criterion.
    """

    levels: dict[str, str]
    participants: int
    trials: int
    participants_by_block: list[int] = Field(repr=False)
    reached_criterion: int | None = None

    @property
    def has_attrition(self) -> bool:
        """Whether the number of participants differs between the blocks that have any."""
        return len(set(self.participants_by_block) - {0}) > 1


class DescriptionResult(RunResult, Summary):
    """The statistics of all trials, with standard errors from a bootstrap over participants.

    Attributes:
        overall: The accuracy, phases and response times of all trials. Format 1 lacks it.
        groups: One for each cell of `data.by`.
        last_block_has_test: Whether `accuracy_last_block` includes trials without feedback.
    """

    kind: Literal["describe"] = "describe"
    data: DataReport
    study: Study = Field(repr=False)
    overall: Group | None = Field(None, repr=False)
    groups: list[Group] = Field([], repr=False)
    contrasts: list[Contrast] = Field([], repr=False)
    last_block_has_test: bool = Field(False, repr=False)

    @property
    def is_carried_forward(self) -> bool:
        """Whether `accuracy_by_block` continues at criterion performance."""
        return bool(self.overall and "accuracy_carried_forward" in self.overall.statistics)

    def build_document(self) -> Document:
        from catfit.analyses.describe.report import build_document

        return build_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.analyses.describe.figures import build_figures
        from catfit.analyses.describe.responses import build_response_figures

        figures = build_figures(self)
        names = {figure.name for figure in figures}
        return figures + [
            figure for figure in build_response_figures(directory) if figure.name not in names
        ]

    def get_metrics(self) -> StatisticValues:
        return self.statistics
