"""The result of a recovery study."""

from typing import TYPE_CHECKING, Literal

from catfit.analyses.models import MultiModelResult
from catfit.analyses.proportions import Proportion
from catfit.reporting.document import Document
from catfit.reporting.results import Result, StatisticValues
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec

MIN_RECOVERY_RATE = 0.8  # the proportion of its generated data sets that a model must fit best
RESAMPLED_GROUP_COUNT = 1000  # drawn from single participants' fits


class ParameterRecovery(Result):
    """One parameter, fitted by the model that generated the data.

    Errors are on the scale searched: in powers of ten where that is logarithmic.

    Attributes:
        unidentified: The proportion of its intervals that span over half the range.
    """

    model: str
    participants: int
    parameter: str
    data_sets: int
    correlation: float | None
    bias: float
    bias_error: float | None
    rms_error: float
    coverage: Proportion | None
    unidentified: float | None


class ConfusionMatrices(Result):
    """The selection of models at one sample size.

    Attributes:
        confusion: `[g][m]` is the proportion of generator g's data sets that model m fits best.
        inversion: `[m][g]` is the proportion of those that m fits best which came from g.
    """

    participants: int
    confusion: dict[str, dict[str, float]]
    inversion: dict[str, StatisticValues]

    @property
    def min_recovery_rate(self) -> float:
        """The lowest rate at which a model is selected for the data that it generated."""
        return min(row[label] for label, row in self.confusion.items())


class RecoveryResult(MultiModelResult):
    """All data are simulated.

    Attributes:
        given: The true ranges that the user set.
        participants_needed: None if no tested sample size is sufficient.
    """

    kind: Literal["recover"] = "recover"
    data_sets: int
    participants: list[int]
    truth: str
    given: dict[str, tuple[float, float]]
    level: float | None
    parameters: list[ParameterRecovery]
    matrices: list[ConfusionMatrices]
    participants_needed: int | None

    def build_document(self) -> Document:
        from catfit.analyses.recover.report import build_recovery_document

        return build_recovery_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.analyses.recover.figures import build_recovery_figures

        return build_recovery_figures(self, directory)

    @property
    def interval_level(self) -> float | None:
        return self.level

    def get_interval_metrics(self) -> StatisticValues:
        return {
            f"{item.model}_{item.parameter}_coverage_with_{item.participants}": item.coverage.share
            for item in self.parameters
            if item.coverage
        }

    def get_metrics(self) -> StatisticValues:
        if len(self.studies) > 1:
            return {f"recovered_with_{m.participants}": m.min_recovery_rate for m in self.matrices}
        return {
            f"{item.parameter}_bias_with_{item.participants}": item.bias for item in self.parameters
        }
