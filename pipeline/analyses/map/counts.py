"""Accumulate a map's rows, in memory that does not grow with their number."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from catfit.analyses.map.patterns import MARGIN_THRESHOLD, PatternSet
from catfit.analyses.map.result import PatternExample, PatternFrequency
from catfit.analyses.proportions import estimate_proportion
from catfit.models.core.columns import Row
from catfit.models.core.estimates import Array
from catfit.search.space import Space
from catfit.storage.arrow import stack_columns

SLICE_COUNT = 10  # of each range
_EXAMPLE_CANDIDATES_PER_ORDER = 4


class PatternCounts:
    """One model's counts, by group: a block of the uniform sample, or an island.

    Attributes:
        candidate_counts: Of shape (groups,), as is `divergence_counts`.
        acceptable_count: The acceptable candidates in all groups.
    """

    def __init__(self, space: Space, patterns: PatternSet, group_count: int) -> None:
        self._space, self._patterns, self._names = space, patterns, list(patterns.conditions)
        self.candidate_counts, self.divergence_counts = np.zeros((2, group_count), np.int64)
        self.acceptable_count = 0
        self._shown, self._undecided = np.zeros((2, len(self._names), group_count), np.int64)
        self._log_weights = np.zeros(group_count)
        self._slice_totals = np.zeros((len(space.names), SLICE_COUNT), np.int64)
        self._slice_shown = np.zeros((len(self._names), *self._slice_totals.shape), np.int64)
        # For each pattern, rows of the loss, minus the margin, and the free parameters.
        self._example_rows = dict.fromkeys(self._names, np.empty((0, 2 + len(space.names))))

    def add_rows(self, rows: pa.Table) -> None:
        """Add rows of `candidates`, or of `acceptable`, of which only acceptable ones count."""
        if "log_evidence" in rows.column_names:
            self._log_weights[rows["start"].to_numpy()] = rows["log_evidence"].to_numpy()
            rows = rows.filter(rows["acceptable"])
        groups, loss = rows["start"].to_numpy(), np.nan_to_num(rows["loss"].to_numpy())
        candidates, parameter_indices = (
            stack_columns(rows, self._space.names),
            np.arange(len(self._space.names)),
        )
        slices = np.clip(self._space.to_unit(candidates) * SLICE_COUNT, 0, SLICE_COUNT - 1).astype(
            int
        )
        self.acceptable_count += int(rows["acceptable"].to_numpy().sum())
        np.add.at(self.candidate_counts, groups, 1)
        np.add.at(self.divergence_counts, groups, rows["status"].to_numpy() == "runaway")
        np.add.at(self._slice_totals, (parameter_indices, slices), 1)
        for index, name in enumerate(self._names):
            margin = rows[f"{name}_margin"].to_numpy()
            is_shown = margin > MARGIN_THRESHOLD
            np.add.at(self._shown[index], groups, is_shown)
            np.add.at(self._undecided[index], groups, abs(margin) <= MARGIN_THRESHOLD)
            np.add.at(self._slice_shown[index], (parameter_indices, slices[is_shown]), 1)
            self._update_example_rows(name, np.column_stack([loss, -margin, candidates])[is_shown])

    def get_example_candidates(self) -> dict[str, Array]:
        """Return each pattern's candidates for an example, in the order in which to try them."""
        return {name: rows[:, 2:] for name, rows in self._example_rows.items()}

    def compute_frequencies(
        self, examples: Mapping[str, PatternExample]
    ) -> dict[str, PatternFrequency]:
        """Return each pattern's frequency, with islands weighted by their evidence."""
        counts = self.candidate_counts
        if not counts.any():
            return {}
        weights = softmax(np.where(counts > 0, np.maximum(self._log_weights, -1e9), -np.inf))
        return {
            name: PatternFrequency(
                shown=estimate_proportion(shown, counts, weights),
                undecided=None
                if name in self._patterns.absence_patterns
                else estimate_proportion(undecided, counts, weights).share,
                example=examples.get(name),
            )
            for name, shown, undecided in zip(
                self._names, self._shown, self._undecided, strict=True
            )
        }

    def iter_slice_rows(self) -> Iterator[Row]:
        """Yield the rows of the table `slices`, without the model."""
        for (pattern, parameter, slice_index), shown_count in np.ndenumerate(self._slice_shown):
            yield {
                "pattern": self._names[pattern],
                "parameter": self._space.names[parameter],
                "tenth": slice_index + 1,
                "candidates": int(self._slice_totals[parameter, slice_index]),
                "shown": int(shown_count),
            }

    def _update_example_rows(self, name: str, new_rows: Array) -> None:
        """Keep the lowest losses. They may be false positives, so the largest margins follow."""
        rows, limit = np.vstack([self._example_rows[name], new_rows]), _EXAMPLE_CANDIDATES_PER_ORDER
        by_loss, by_margin = np.lexsort(rows.T[::-1]), np.lexsort(rows.T[:0:-1])
        self._example_rows[name] = rows[list(dict.fromkeys([*by_loss[:limit], *by_margin[:limit]]))]
