"""Summaries of the push table: mean deviations of shape (..., target, previous target)."""

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array


def compute_masked_mean(values: Array, mask: NDArray[np.bool_]) -> Array:
    """Average the last axis where `mask` holds. Unlike `nanmean`, this keeps a divergence's NaN."""
    return np.asarray(np.where(mask, values, 0).sum(axis=-1) / mask.sum(axis=-1))


def compute_slope(table: Array, is_filled: NDArray[np.bool_]) -> Array:
    """Return the least-squares slope on the previous target, averaged over the rows with one."""
    previous = np.arange(table.shape[-1], dtype=np.float64)
    centred = previous - compute_masked_mean(previous, is_filled)[..., None]
    covariance = compute_masked_mean(centred * table, is_filled)
    slopes = covariance / compute_masked_mean(centred**2, is_filled)
    return compute_masked_mean(slopes, is_filled.sum(axis=-1) > 1)


def compute_push_curve(table: Array, is_filled: NDArray[np.bool_]) -> Array:
    """Return the deviation away from the previous target, relative to repeats, by distance."""
    relative = table - np.diagonal(table, 0, -2, -1)[..., None]
    is_usable = is_filled & np.diagonal(is_filled, 0, -2, -1)[..., None]

    def average_diagonals(distance: int) -> Array:
        # Below the diagonal the previous target is smaller, so away from it is positive.
        deviations = [-side * np.diagonal(relative, side * distance, -2, -1) for side in (-1, 1)]
        masks = [np.diagonal(is_usable, side * distance, -2, -1) for side in (-1, 1)]
        return compute_masked_mean(
            np.concatenate(deviations, axis=-1), np.concatenate(masks, axis=-1)
        )

    return np.stack([average_diagonals(d) for d in range(1, table.shape[-1])], axis=-1)
