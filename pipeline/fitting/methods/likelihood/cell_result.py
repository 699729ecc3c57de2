"""The part of a likelihood result that describes one cell of the conditions."""

from catfit.fitting.results import Score
from catfit.reporting.results import Result


class Quartiles(Result):
    """A parameter over the fits of a cell. With one fit, all three are its value."""

    lower: float
    median: float
    upper: float


class CellSummary(Result):
    """The fits of one cell, whose scores are summed. `participants` counts people."""

    levels: dict[str, str]
    participants: int
    fit_ids: list[int]
    parameters: dict[str, Quartiles]
    score: Score
    baseline: Score
