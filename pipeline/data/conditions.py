"""The cells of a design: the combinations of the conditions' levels that occur."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from catfit.data.annotations import Annotations
from catfit.errors import InputError
from catfit.storage.tables.cells import Mask

MAX_CELLS = 200


@dataclass(frozen=True, eq=False)
class Cell:
    """One combination of levels.

    Attributes:
        index: Its position among the cells, which are in the natural order of their levels.
        levels: The label of each condition column.
        codes: By trial, the index of its cell. All cells share this array.
        starts: Each sequence's first trial, then the trial count.
    """

    index: int
    levels: dict[str, str]
    codes: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @property
    def label(self) -> str:
        """The levels with their columns, as in `type=1, half=first`."""
        return format_levels(self.levels)

    def build_trial_mask(self) -> Mask:
        """Mark the trials of this cell; shape (trials,)."""
        return np.asarray(self.codes == self.index)

    def find_sequences(self) -> NDArray[np.intp]:
        """Return the indices of the sequences that have a trial in this cell."""
        return np.flatnonzero(np.logical_or.reduceat(self.build_trial_mask(), self.starts[:-1]))


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a dataset. Without conditions there is one, which has no levels.

    Attributes:
        levels: By cell, the label of each condition column.
        codes: By trial, the index of its cell; `len(self)` if that cell has no scored trial.
        starts: Each sequence's first trial, then the trial count.
    """

    levels: list[dict[str, str]]
    codes: NDArray[np.uint8]
    starts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Cell]:
        for index, levels in enumerate(self.levels):
            yield Cell(index, levels, self.codes, self.starts)


def find_cells(annotations: Annotations, is_scored: Mask) -> Cells:
    """Return the combinations of levels that occur among the trials of `is_scored`.

    Raises:
        InputError: There are more than `MAX_CELLS`.
    """
    levels: list[dict[str, str]] = [{}]
    codes = np.zeros(len(is_scored), np.uint8)
    for column, labels in annotations.conditions.items():
        level_count = len(labels.names)
        keys = codes * np.int32(level_count) + labels.codes
        is_used = np.zeros((len(levels) + 1) * level_count, np.bool_)
        is_used[keys[is_scored]] = True
        used_keys = np.flatnonzero(is_used)
        if len(used_keys) > MAX_CELLS:
            raise InputError(
                f"by: the levels of {', '.join(annotations.conditions)} form more than "
                f"{MAX_CELLS} cells; name fewer columns, or merge levels under [data.recode]"
            )
        levels = [
            {**levels[key // level_count], column: labels.names[key % level_count]}
            for key in used_keys.tolist()
        ]
        codes = np.where(is_used, np.cumsum(is_used) - 1, len(levels)).astype(np.uint8)[keys]
    return Cells(levels, codes, annotations.starts)


def format_levels(levels: Mapping[str, str]) -> str:
    """Return `levels` as in `type=1, half=first`, or `all` if there are none."""
    return ", ".join(f"{column}={label}" for column, label in levels.items()) or "all"
