"""Intervals for the parameters and predictions of fits."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.reporting.results import Result, StatisticValues

DEFAULT_LEVEL = 0.9

type IntervalStatus = Literal["identified", "no lower limit", "no upper limit", "unidentified"]


def resolve_level(uncertainty: bool | None, level: float | None) -> float | None:
    """Return the level of the requested intervals, or None. A `level` alone requests them."""
    if level is not None and not 0.5 <= level <= 0.99:
        raise InputError(f"level must lie between 0.5 and 0.99, not {level:g}")
    if uncertainty is None:
        return level
    return (level or DEFAULT_LEVEL) if uncertainty else None


class Interval(Result):
    """An equal-tailed interval and its median."""

    low: float
    median: float
    high: float

    @classmethod
    def from_quantiles(cls, quantiles: Array, **other_fields: Any) -> Self:
        """Build an interval from `quantiles`: the lower bound, median and upper bound."""
        quantile_fields = dict(zip(Interval.model_fields, quantiles.tolist(), strict=True))
        return cls(**quantile_fields, **other_fields)


class ParameterInterval(Interval):
    """An interval, with how well the data identify its parameter."""

    status: IntervalStatus


class FitIntervals(Result):
    """One fit's intervals.

    Attributes:
        correlations: Between its parameters, on the scale searched.
        contrasts: Between the cells, for the parameters in `vary`.
    """

    fit_id: int
    participant: str
    parameters: dict[str, ParameterInterval]
    predictions: dict[str, Interval] = Field(repr=False)
    correlations: list[list[float | None]] = Field(repr=False)
    converged: bool
    contrasts: dict[str, Interval] = Field({}, repr=False)

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of the table `intervals`."""
        keys = self.model_dump(include={"fit_id", "participant", "converged"})
        for kind, intervals in (
            ("parameter", self.parameters),
            ("contrast", self.contrasts),
            ("prediction", self.predictions),
        ):
            for name, interval in intervals.items():
                yield {**keys, "kind": kind, "name": name, "status": None} | dict(interval)


def compute_median_correlations(fits: Sequence[FitIntervals]) -> Array:
    """Return the median over fits, of shape (parameters, parameters). Undefined counts as 0."""
    correlations = np.array([fit.correlations for fit in fits], float)
    return np.asarray(np.median(np.nan_to_num(correlations), axis=0))


class Uncertainty(Result):
    """Credible intervals, under a prior that is uniform on the scale searched."""

    kernel: str  # the name of the `DataDensity`
    level: float
    islands: int
    replications: int
    fits: list[FitIntervals] = Field(repr=False)
    findings: list[str] = Field(repr=False)

    def get_metrics(self) -> StatisticValues:
        """Return the parameters' interval bounds and medians, if there is a single fit."""
        intervals = self.fits[0].parameters if len(self.fits) == 1 else {}
        return {
            f"{name}_{field}": getattr(interval, field)
            for name, interval in intervals.items()
            for field in Interval.model_fields
        }
