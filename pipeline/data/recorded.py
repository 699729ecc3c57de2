"""Assemble `RecordedTrials`, for the loaders of ordered and of unordered categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import get_label_lists
from catfit.data.annotations import Annotations, read_annotations
from catfit.data.labels import format_categories, match_labels
from catfit.data.order import AFTER_GAP_KEY, TrialOrder
from catfit.data.rows import Indices, Rows
from catfit.data.sorting import find_second_half
from catfit.data.unknown_responses import validate_responses
from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.storage.tables.cells import Mask


@dataclass(frozen=True)
class TrialLayout:
    """Maps rows to trials: it sorts them, and inserts a placeholder trial at each gap.

    Array arguments have one entry per row, in file order.

    Attributes:
        categories: The categories' labels.
        has_category: By row, false for a transfer item.
    """

    rows: Rows
    order: TrialOrder
    categories: list[str]
    has_category: Mask

    @cached_property
    def _gap_indices(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.order.is_after_gap)

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return self.order.starts + np.searchsorted(self._gap_indices, self.order.starts)

    def sort_column(self, column: NDArray[Any], blank_value: float) -> NDArray[Any]:
        """Return `column` by trial, with `blank_value` in the gaps."""
        return np.insert(column[self.order.row_indices], self._gap_indices, blank_value, axis=0)

    def read_annotations(self) -> Annotations:
        """Read the annotations. Call it before the table's columns are released."""
        return read_annotations(
            self.rows,
            self.categories,
            row_indices=self._fill_gaps(self.order.row_indices),
            starts=self._starts,
            is_recorded=self.sort_column(np.ones(len(self.rows), np.bool_), False),
            is_counted=self.rows.is_main & self.has_category,
        )

    def find_scored_rows(self, response: Array) -> Mask:
        """Mark the main rows with a response, or raise `InputError` if there are none."""
        is_scored = ~np.isnan(response) & self.rows.is_main
        if not is_scored.any():
            raise InputError("no trial has a valid response")
        return is_scored

    def build_fields(self, target: NDArray[np.uint8], is_scored: Mask) -> dict[str, Any]:
        """Return the fields of `RecordedTrials` that do not depend on stimuli or responses."""
        rows, order = self.rows, self.order
        block = self._merge_unscored_blocks((is_scored & self.has_category)[order.row_indices])
        is_counted = (rows.is_main & self.has_category)[order.row_indices]
        return {
            "starts": self._starts,
            "block": self._fill_gaps(block),
            "valid": self.sort_column(is_scored, False),
            "category_count": len(self.categories),
            "block_count": int(block.max()) + 1,
            "target": self.sort_column(target, 1),
            "practice": self.sort_column(rows.is_practice, False),
            "late": self._fill_gaps(find_second_half(is_counted, order.starts)),
        }

    def build_report_masks(self, response: Array, is_correction: Mask) -> dict[str, Mask]:
        """Return the masks that `DataReport.marked` counts."""
        return {
            "with an invalid response": self.rows.is_main & np.isnan(response),
            "without a category": ~self.has_category,
            "repeated after an error": is_correction,
            AFTER_GAP_KEY: self.order.is_after_gap,
        }

    def _fill_gaps(self, sorted_column: NDArray[Any]) -> NDArray[Any]:
        """Give each gap the value of the trial after it."""
        return np.insert(sorted_column, self._gap_indices, sorted_column[self._gap_indices])

    def _merge_unscored_blocks(self, is_scored: Mask) -> Indices:
        """Merge each block without a scored trial, such as a study block, into the previous one."""
        order = self.order
        has_scored_trials = np.bincount(order.block, is_scored) > 0
        new_indices = np.maximum(np.cumsum(has_scored_trials) - 1, 0).astype(np.int32)
        block = new_indices[order.block]
        complete_count = np.count_nonzero(block[order.starts[1:] - 1] == new_indices[-1])
        if complete_count < (sequence_count := len(order.starts) - 1):
            self.rows.notes.append(
                f"Only {complete_count:,} of {sequence_count:,} {self.rows.sequence_noun}s reach "
                "the last block, so accuracy_last_block takes each one's own last."
            )
        return np.asarray(block)


def read_category_responses(rows: Rows, categories: list[str]) -> Array:
    """Return the category that each response names, from 1, or NaN if it is not scored.

    Raises:
        InputError: A response is neither a category's nor listed in `data.invalid`.
    """
    labels = rows.read_labels("response")
    indices = rows.match_setting(
        labels, "responses" if rows.data.responses else "categories", categories
    )
    is_unscored = ~rows.is_main | (labels.is_missing & (indices < 0))
    is_unscored |= match_labels(labels, rows.data.invalid) >= 0
    expected = format_categories(next(iter(get_label_lists(rows.data.responses)), categories))
    if (indices[~is_unscored] >= 0).any():
        advice = f"{expected}; list any label that marks no response as invalid under [data]"
    else:
        advice = f'{expected}; give responses under [data], or set task = "production"'
    validate_responses(rows, labels, ~is_unscored, indices >= 0, advice)
    return np.where(is_unscored | (indices < 0), np.nan, indices + 1.0)
