"""Discrete features, their dependencies, and the layout of their count tables."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError, require_known
from catfit.models.core.trials import TrialSequences

MAX_FEATURE_COUNT = 1000
MAX_TABLE_ENTRIES = 50_000_000


@dataclass(frozen=True)
class FeatureStructure:
    """Feature i has `level_counts[i]` levels and the features `parents[i]` as its parents.

    Counts are kept in rows, with a column for each category. Each feature has a table of rows, in
    which a context (a value of its parents) takes a row for each level and one for their total.
    """

    category_count: int
    level_counts: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]

    @staticmethod
    def from_names(
        category_count: int, level_counts: Mapping[str, int], parents: Mapping[str, Sequence[str]]
    ) -> FeatureStructure:
        """Build a structure from named features, in the order of `level_counts`.

        Raises:
            InputError: If the dependencies are invalid, or the tables would be too large.
        """
        validate_dependencies(level_counts, parents)
        names = list(level_counts)
        indices = (sorted({names.index(parent) for parent in parents.get(n, ())}) for n in names)
        structure = FeatureStructure(
            category_count, tuple(level_counts.values()), tuple(map(tuple, indices))
        )
        if (entry_count := sum(structure._table_sizes) * category_count) > MAX_TABLE_ENTRIES:
            raise InputError(
                f"these features and parents need {entry_count:,} counts, over the limit of "
                f"{MAX_TABLE_ENTRIES:,}; is one of them continuous?"
            )
        return structure

    @cached_property
    def _table_sizes(self) -> list[int]:
        return [
            (level_count + 1) * math.prod(self.level_counts[parent] for parent in parents)
            for level_count, parents in zip(self.level_counts, self.parents, strict=True)
        ]

    @property
    def row_count(self) -> int:
        return sum(self._table_sizes)

    def find_total_rows(self, features: NDArray[np.integer]) -> NDArray[np.int32]:
        """Return the row of each feature's total in its context, for shape (..., features).

        The count of level x is at a row offset of 1 + x from the total.
        """
        total_rows = np.empty(features.shape, np.int32)
        for feature, first in enumerate(np.cumsum([0, *self._table_sizes[:-1]]).tolist()):
            context: NDArray[np.int32] | int = 0
            for parent in self.parents[feature]:
                level = features[..., parent].astype(np.int32)
                context = context * self.level_counts[parent] + level
            total_rows[..., feature] = first + context * (self.level_counts[feature] + 1)
        return total_rows


def validate_dependencies(features: Collection[str], parents: Mapping[str, Sequence[str]]) -> None:
    """Raise `InputError` for too many features, an unknown name in `parents`, or a cycle."""
    if len(features) > MAX_FEATURE_COUNT:
        raise InputError(f"{len(features):,} features exceed the limit of {MAX_FEATURE_COUNT:,}")
    for child, parent_names in parents.items():
        for name in (child, *parent_names):
            require_known(name, features, "feature")
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise InputError(f"the parents form a cycle: {' → '.join(error.args[1])}") from None


@dataclass(frozen=True, eq=False)
class FeatureTrials(TrialSequences):
    """Trials with discrete features. Features, targets and responses are indices from 0.

    A missing target or response is -1, and a trial without a target has no feedback.
    """

    structure: FeatureStructure
    features: NDArray[np.uint16]  # (trials, features)
    target: NDArray[np.int16]
    response: NDArray[np.int16]
