"""Conversions between replications and packs.

A pack is the `WIDTH` lanes that run together. A packed array has shape (packs, ..., lanes), so code
outside this package reads the number of lanes from the last axis.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from catfit.models.kernels.lanes import WIDTH, allocate_aligned

# Sums that are shared by all packs still distinguish this many groups of replications.
COARSE_GROUP_COUNT = WIDTH


def count_packs(lane_count: int) -> int:
    """Return the number of packs that hold `lane_count` lanes."""
    return math.ceil(lane_count / WIDTH)


def build_lane_indices(lane_count: int) -> NDArray[np.intp]:
    """Return consecutive indices of shape (packs, lanes), rounded up to whole packs."""
    return np.arange(count_packs(lane_count) * WIDTH).reshape(-1, WIDTH)


def allocate_packed(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return aligned zeros of shape (*shape, lanes)."""
    return allocate_aligned((*shape, WIDTH), dtype)


def broadcast_to_lanes(array: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous copy of `array` for every lane, of shape (*array.shape, lanes)."""
    return np.repeat(array[..., None], WIDTH, axis=-1)


def pack_lanes(array: NDArray[Any]) -> NDArray[Any]:
    """Convert (items, ...) to (packs, ..., lanes). Padding lanes repeat the first items."""
    packed = array.take(build_lane_indices(len(array)), axis=0, mode="wrap")
    return np.ascontiguousarray(packed.transpose(0, *range(2, packed.ndim), 1))


def unpack_lanes(array: NDArray[Any], item_count: int) -> NDArray[Any]:
    """Convert (packs, ..., lanes) to a new array of shape (item_count, ...)."""
    by_item = array.transpose(0, -1, *range(1, array.ndim - 1)).copy()
    return by_item.reshape(len(array) * WIDTH, *array.shape[1:-1])[:item_count]


def unpack_pairs(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert (..., rows, lanes), as `scatter_add_pairs` wrote it, to (..., lanes, rows)."""
    pairs = table.reshape(*table.shape[:-2], -1, WIDTH, 2).swapaxes(-2, -3)
    return pairs.reshape(*pairs.shape[:-2], -1)
