"""The discrete values to which an experiment rounds its productions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Lanes, gather, where, zeros_like


class Grid(NamedTuple):
    """Response values in the models' units, with a row for each stimulus set.

    The outer bins are unbounded. The `repr` of a grid is part of the data hash.
    """

    values: tuple[tuple[float, ...], ...]
    edges: tuple[tuple[float, ...], ...]  # between adjacent values
    choices: int = 0  # the number of values if a lapse selects among them, or 0 if it is continuous

    @staticmethod
    def from_arrays(values: Array, edges: Array, are_choices: bool = False) -> Grid:
        """Build a grid from `values` (sets, n) and `edges` (sets, n - 1)."""
        value_rows, edge_rows = (tuple(map(tuple, array.tolist())) for array in (values, edges))
        return Grid(value_rows, edge_rows, values.shape[1] if are_choices else 0)

    def round_responses(
        self, response: Array, sets: NDArray[np.int32] | None
    ) -> tuple[Array, Array]:
        """Return the grid value of each response, and its bin as shape (responses, 2)."""
        rounded = np.empty((3, len(response)))
        for set_index, (values, edges) in enumerate(zip(self.values, self.edges, strict=True)):
            in_set = slice(None) if sets is None else sets == set_index
            table = np.array([values, (-np.inf, *edges), (*edges, np.inf)])
            rounded[:, in_set] = table[:, np.searchsorted(edges, response[in_set], side="right")]
        return np.where(np.isnan(response), np.nan, rounded[0]), rounded[1:].T.copy()

    def build_rounding_function(self) -> Callable[[Lanes, Lanes], Lanes]:
        """Return the values of `round_responses` as an `inlined` binary search on lanes."""
        depth = len(self.edges[0]).bit_length()
        row_length = 2**depth
        values, edges = (
            np.ravel([row + (np.inf,) * (row_length - len(row)) for row in table])
            for table in (self.values, self.edges)
        )

        @inlined
        def round_response(response: Lanes, sets: Lanes) -> Lanes:
            index = zeros_like(response) + sets * row_length
            for level in range(depth):
                step = row_length >> (level + 1)
                index = where(response >= gather(edges, index + (step - 1)), index + step, index)
            value: Lanes = 0 * response + gather(values, index)  # the product propagates NaN
            return value

        return round_response
