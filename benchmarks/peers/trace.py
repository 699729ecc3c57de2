"""The input and output of a timed search."""

from typing import NamedTuple


class SearchSettings(NamedTuple):
    timeout_seconds: float
    replication_count: int
    seed: int
    worker_count: int


class Evaluation(NamedTuple):
    seconds: float  # since the start of the search
    start: int
    parameters: dict[str, float]
    loss: float


class SearchTrace(NamedTuple):
    evaluations: list[Evaluation]  # in chronological order
    seconds: float  # the duration, excluding start-up
