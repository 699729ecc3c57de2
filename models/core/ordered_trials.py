"""Recorded trials on categories that divide one dimension."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.models.core.trials import RecordedTrials


@dataclass(frozen=True, eq=False)
class OrderedTrials(RecordedTrials):
    """Trials in the models' units, where category c covers [c, c + 1).

    A response is a position in production and a category in classification. A shown trial may
    have the out-of-bounds target 0 or `category_count + 1`.
    """

    # For likelihoods, (trials, 2): the interval of responses that are recorded as this one.
    bins: Array | None = None
    grid: Grid | None = None  # in production, the only possible responses
    sets: NDArray[np.int32] | None = None  # each trial's row of the grid, if it has several

    def get_grid(self) -> Grid | None:
        return self.grid

    def compute_bins(self) -> Array:
        if self.bins is None:
            raise ValueError("a likelihood needs trials that were read with bins")
        return self.bins

    def fill_stimuli(self) -> Array:
        """Use the trial's row of the grid as the placeholder, for rounding its production."""
        placeholder = 0 if self.sets is None else self.sets
        return np.where(np.isnan(self.stimulus), placeholder, self.stimulus)[:, None]

    def build_assumed_practice(self, practice_count: int) -> tuple[NDArray[np.uint8], Array]:
        """Space `practice_count` exemplars equally within each category, out-of-bounds ones too.

        Each round moves inward from alternate ends, which favours neither direction.
        """
        ascending = np.arange(self.category_count + 2, dtype=np.uint8)
        inward = np.column_stack([ascending, ascending[::-1]]).ravel()[: len(ascending)]
        offsets = (np.arange(practice_count) + 0.5) / max(practice_count, 1)
        return np.tile(inward, practice_count), np.add.outer(offsets, inward).reshape(-1, 1)

    def replace_responses(self, response: Array) -> Self:
        """Also round the responses to the grid, or else shift their bins with them."""
        response, bins = super().replace_responses(response).response, self.bins
        if bins is not None and self.grid:
            response, bins = self.grid.round_responses(response, self.sets)
        elif bins is not None:
            bins = bins + (response - self.response)[:, None]
        return replace(self, response=response, bins=bins)
