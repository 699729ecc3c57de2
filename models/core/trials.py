"""The recorded trials of participants."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid


class Segments(NamedTuple):
    """Blocks split at the midpoint, so that the segments sum to both blocks and halves.

    Attributes:
        block_count: The number of blocks.
        indices: Each segment's block, plus `block_count` in the second half. They ascend in time.
        is_final: Whether a segment lies in the last block of the participants who have it. An
            index may occur once with each value.
    """

    block_count: int
    indices: tuple[int, ...]
    is_final: tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class TrialSequences:
    """The concatenated trials of all participants. Arrays other than `starts` are by trial.

    The order of the fields, here and in subclasses, is part of the data hash.
    """

    starts: NDArray[np.int64]  # the index of each participant's first trial, then the length
    block: NDArray[np.int32]  # from 0, and non-decreasing within a participant
    feedback: NDArray[np.bool_]  # the label is presented
    valid: NDArray[np.bool_]  # there is a response to score

    @property
    def participant_count(self) -> int:
        return len(self.starts) - 1

    @property
    def participant_indices(self) -> NDArray[np.intp]:
        """The participant of each trial."""
        return np.repeat(np.arange(self.participant_count), self.lengths)

    @property
    def max_length(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """The trial count of each participant."""
        return np.diff(self.starts)

    def find_first_held_out_blocks(self, block_count: int | None) -> NDArray[np.int32]:
        """Return, for each trial, the first of its participant's last `block_count` blocks.

        Only blocks with a valid response of that participant count. None holds out a fifth.
        """
        offsets = np.arange(self.participant_count + 1) * (int(self.block.max()) + 1)
        keys = np.unique((np.repeat(offsets[:-1], self.lengths) + self.block)[self.valid])
        edges = np.searchsorted(keys, offsets)
        block_counts = np.diff(edges)
        fitted_counts = np.maximum(
            block_counts - (block_counts // 5 if block_count is None else block_count), 0
        )
        first_blocks = np.append(0, keys + 1)[edges[:-1] + fitted_counts] - offsets[:-1]
        return np.repeat(first_blocks * (fitted_counts > 0), self.lengths).astype(np.int32)

    def select_participants(self, indices: Sequence[int] | NDArray[np.intp]) -> Self:
        """Return the trials of the participants at `indices`, which may repeat, in that order."""
        lengths = self.lengths[indices]
        starts = np.append(0, np.cumsum(lengths))
        rows = np.arange(starts[-1]) + np.repeat(self.starts[indices] - starts[:-1], lengths)
        columns = {column.name: getattr(self, column.name) for column in fields(self)[1:]}
        selected: dict[str, Any] = {
            name: column[rows] for name, column in columns.items() if isinstance(column, np.ndarray)
        }
        return replace(self, starts=starts, **selected)


@dataclass(frozen=True, eq=False)
class RecordedTrials(TrialSequences):
    """Trials on the categories 1 to `category_count`.

    A gap is a placeholder trial that is neither valid nor learned from. It keeps its neighbours
    from being paired.
    """

    category_count: int
    block_count: int
    target: NDArray[np.uint8]  # 0 for a transfer item, which has no correct response
    stimulus: Array  # (trials,) or (trials, dimensions); NaN where there is none
    response: Array  # NaN where there is none
    practice: NDArray[np.bool_]
    shown: NDArray[np.bool_]  # the stimulus is presented with its label, without a response
    late: NDArray[np.bool_]  # in the participant's second half
    # A structured array with a float64 field for each extra column that plug-ins may read.
    extra: NDArray[np.void] | None = field(default=None, kw_only=True)

    @property
    def extra_names(self) -> tuple[str, ...]:
        return () if self.extra is None else self.extra.dtype.names or ()

    def select_extra_columns(self, rows: NDArray[np.int64] | slice) -> dict[str, Array]:
        """Return each extra column at the trials `rows`, by name."""
        extra = self.extra
        return {} if extra is None else {name: extra[name][rows] for name in self.extra_names}

    @cached_property
    def in_statistics(self) -> NDArray[np.bool_]:
        """The valid trials other than transfer items."""
        return self.valid & (self.target > 0)

    @property
    def stimulus_vectors(self) -> Array:
        """The stimuli as shape (trials, dimensions)."""
        return self.stimulus.reshape(len(self.stimulus), -1)

    @cached_property
    def segments(self) -> Segments:
        indices, is_final = np.divmod(np.flatnonzero(np.bincount(self._segment_keys)), 2)
        return Segments(self.block_count, tuple(indices.tolist()), tuple((is_final == 1).tolist()))

    @cached_property
    def segment_numbers(self) -> NDArray[np.int32]:
        """The index in `segments` of each trial's segment."""
        numbers = np.cumsum(np.bincount(self._segment_keys) > 0, dtype=np.int32) - 1
        return numbers[self._segment_keys]

    @cached_property
    def _segment_keys(self) -> NDArray[np.int32]:
        """Twice each trial's segment index, plus 1 in its participant's last block."""
        last_blocks = np.maximum.reduceat(self.block * self.in_statistics, self.starts[:-1])
        is_final = self.block == np.repeat(last_blocks, self.lengths)
        return np.asarray(2 * (self.block + self.late * np.int32(self.block_count)) + is_final)

    def get_grid(self) -> Grid | None:
        """Return the values to which productions are rounded, if any."""
        return None

    def compute_bins(self) -> Array:
        """Return the interval that each response represents, as shape (trials, 2)."""
        return np.column_stack([self.response, self.response + 1])

    def fill_stimuli(self) -> Array:
        """Return `stimulus_vectors` with a finite placeholder for each missing stimulus."""
        return np.nan_to_num(self.stimulus_vectors)

    def build_assumed_practice(self, practice_count: int) -> tuple[NDArray[np.uint8], Array]:
        """Return the targets and stimulus vectors that precede each participant's trials.

        Raises:
            InputError: If `practice_count` is positive, since unordered categories have no known
                exemplars.
        """
        if practice_count:
            raise InputError(
                f"assumed_practice must be 0 for unordered categories, not {practice_count}"
            )
        return self.target[:0], self.stimulus_vectors[:0]

    def replace_responses(self, response: Array) -> Self:
        """Return a copy with `response` on every trial that had one."""
        return replace(self, response=np.where(np.isnan(self.response), np.nan, response))
