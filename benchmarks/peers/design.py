"""The paper's production experiment, and the random numbers of its replications."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Array = Any  # NumPy's or JAX's
type Simulator = Callable[[dict[str, float]], dict[str, float]]

CATEGORY_COUNT = 4
LABEL_COUNT = CATEGORY_COUNT + 2  # including the two out-of-bounds categories
PRACTICE_TRIAL_COUNT = 2 * LABEL_COUNT
BLOCK_COUNT = 12
BLOCK_SIZE = 40
TRIAL_COUNT = BLOCK_COUNT * BLOCK_SIZE
CENTER = LABEL_COUNT / 2  # the origin of the simulators' positions
DIVERGENCE_DISTANCE = 10 * CATEGORY_COUNT


def draw_inputs(replication_count: int, seed: int | list[int]) -> tuple[Array, Array, Array]:
    """Return targets, practice exemplars and response noise, of shape (trials, replications)."""
    rng = np.random.default_rng(seed)

    def shuffle_labels(labels: Array) -> Array:
        return rng.permuted(np.tile(labels[:, None], replication_count), axis=0)

    practice = shuffle_labels(np.arange(PRACTICE_TRIAL_COUNT) % LABEL_COUNT)
    blocks = [
        shuffle_labels(np.arange(BLOCK_SIZE) % CATEGORY_COUNT + 1) for _ in range(BLOCK_COUNT)
    ]
    target = np.concatenate([practice, *blocks])
    stimulus = practice + rng.random(practice.shape)
    return target, stimulus, rng.standard_normal(target.shape, dtype=np.float32)
