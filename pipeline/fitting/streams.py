"""The independent random streams that a study's seed provides."""

from enum import IntEnum


class Stream(IntEnum):
    """The first element of a `SeedSequence` spawn key. Names and values appear in stored runs."""

    SAMPLER = 0
    SEARCH = 1
    FINALISTS = 2
    RUNOFF = 3
    REPORT = 4
    ISLANDS = 5
    MOVES = 6
    PROFILES = 7
    PREDICTIONS = 8
    TRUTHS = 9
    DATA_SETS = 10
    MAP = 11
    REFINEMENT = 12
    BORROWING = 13  # warm starts
