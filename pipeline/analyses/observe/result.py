"""The result of an efficiency analysis."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from catfit.config.base import UNSET
from catfit.config.data import DataReport, Observer
from catfit.reporting.document import MISSING_CELL, Document, format_with_error
from catfit.reporting.results import Result, RunResult, StatisticValues

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec
    from catfit.storage.run_directory import RunDirectory


class ParticipantEfficiency(Result):
    """One participant on one problem.

    Trials to criterion are None where it was not reached, and then so is the efficiency.

    Attributes:
        failed: Whether criterion was not reached in `max_trials`; scored as the trial count + 1.
        efficiency_low: With `efficiency_high`, bounds on `efficiency`. None means infinity.
    """

    participant: str
    problem: str | None = UNSET
    condition: dict[str, str]
    covariates: dict[str, float | str | None] | None = UNSET
    trials: int
    human_trials: int | None
    failed: bool
    observer_trials: int | None
    efficiency: float | None
    efficiency_low: float
    efficiency_high: float | None


def count_participants(rows: Iterable[ParticipantEfficiency]) -> int:
    """Return the number of different participants in `rows`."""
    return len({row.participant for row in rows})


def compute_participant_means(rows: Iterable[ParticipantEfficiency], field: str) -> list[float]:
    """Return the mean of `field` over problems, for each participant who has a value."""
    values_by_participant = defaultdict(list)
    for row in rows:
        if (value := getattr(row, field)) is not None:
            values_by_participant[row.participant].append(value)
    return list(map(fmean, values_by_participant.values()))


class MeanEstimate(Result):
    """The mean of `count` values."""

    count: int
    mean: float | None
    standard_error: float | None

    @classmethod
    def from_values(cls, values: ArrayLike | Sequence[float | None]) -> Self:
        """Estimate the mean from the `values` that are neither None nor NaN."""
        numbers = np.array(values, float)
        numbers = numbers[~np.isnan(numbers)]
        count = len(numbers)
        error = numbers.std(ddof=1) / np.sqrt(count) if count > 1 else None
        return cls(count=count, mean=numbers.mean() if count else None, standard_error=error)

    def format_mean(self, spec: str = ".1f") -> str:
        """Format the mean with its standard error."""
        if self.mean is None:
            return MISSING_CELL
        return format_with_error(self.mean, self.standard_error, spec)


class ConditionEfficiency(Result):
    """The participants in one condition. Each participant's problems are averaged first.

    Attributes:
        human_reached: The mean over participants who reached criterion; likewise `observer`.
        human: The mean over those participants and the scored failures.
        censored: The participants with an observer that had not reached criterion.
        efficiency_low: With `efficiency_high`, bounds on the mean efficiency of all participants.
    """

    condition: dict[str, str]
    participants: int
    human_reached: MeanEstimate
    human: MeanEstimate
    observer: MeanEstimate
    efficiency: MeanEstimate
    censored: int
    efficiency_low: float
    efficiency_high: float | None


class AnovaEffect(Result):
    """A row of a factorial ANOVA with type II sums of squares.

    Attributes:
        participants: The number with a value in every cell; only with within-participant factors.
        epsilon: The Greenhouse-Geisser estimate of sphericity, for a within-participant effect.
        corrected_p: The p value with both degrees of freedom multiplied by `epsilon`.
    """

    measure: str
    effect: str
    df: int
    residual_df: int
    f: float | None
    p: float | None
    participants: int | None = UNSET
    epsilon: float | None = UNSET
    corrected_p: float | None = UNSET


class EfficiencyAnalysis(Result):
    """Efficiency by participant and by condition."""

    participants: list[ParticipantEfficiency] = Field(repr=False)
    conditions: list[ConditionEfficiency]
    anova: list[AnovaEffect]

    def build_participant_columns(self) -> dict[str, list[Any]]:
        """Return a row per participant and problem, with a column per condition and covariate."""
        rows = self.participants
        names = list(rows[0].model_dump(exclude={"condition", "covariates"}))
        columns = {name: [getattr(row, name) for row in rows] for name in names}
        for factor in rows[0].condition:
            name = f"condition_{factor}" if factor in names else factor
            columns[name] = [row.condition[factor] for row in rows]
        for covariate in rows[0].covariates or ():
            name = f"covariate_{covariate}" if covariate in columns else covariate
            columns[name] = [(row.covariates or {})[covariate] for row in rows]
        return columns


class ObserveResult(RunResult, EfficiencyAnalysis):
    """The ideal observer on a table of trials."""

    kind: Literal["observe"] = "observe"
    data: DataReport
    observer: Observer

    def build_document(self) -> Document:
        from catfit.analyses.observe.report import build_observe_document

        return build_observe_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.analyses.observe.figures import build_efficiency_figures

        return build_efficiency_figures(self)

    def get_metrics(self) -> StatisticValues:
        rows = self.participants
        efficiency = MeanEstimate.from_values(compute_participant_means(rows, "efficiency"))
        return {
            "participants": count_participants(rows),
            "censored_observers": sum(row.observer_trials is None for row in rows),
            "mean_efficiency": efficiency.mean,
        }
