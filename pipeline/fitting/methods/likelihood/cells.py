"""The cells of a fit by likelihood, each of which contains only complete sequences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.data.conditions import find_cells
from catfit.data.dataset import Dataset


class SequenceCell(NamedTuple):
    """A combination of the conditions that never change within a sequence, with its sequences."""

    levels: dict[str, str]
    sequence_indices: NDArray[np.intp]


def find_changing_conditions(dataset: Dataset[Any]) -> list[str]:
    """Return the conditions that change within a sequence."""
    constant = dataset.annotations.find_sequence_conditions()
    return [name for name in dataset.annotations.conditions if name not in constant]


def describe_changing_conditions(dataset: Dataset[Any]) -> Iterator[str]:
    """Yield a finding for each condition that does not define cells of a likelihood fit."""
    for name in find_changing_conditions(dataset):
        yield (
            f"{name} changes within the trials of one fit, so parameters and scores are not "
            f"divided by it. A fit's table trial_predictions has it for every trial."
        )


def find_sequence_cells(dataset: Dataset[Any]) -> list[SequenceCell]:
    """Return the cells with a valid response; none if every condition changes in a sequence."""
    annotations = dataset.annotations
    conditions = {n: annotations.conditions[n] for n in annotations.find_sequence_conditions()}
    if not conditions:
        return []
    cells = find_cells(replace(annotations, conditions=conditions), dataset.trials.valid)
    return [SequenceCell(cell.levels, cell.find_sequences()) for cell in cells]
