"""Seeded replications of a design, drawn in chunks of a fixed size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.design import Design
from catfit.models.core.estimates import Replications
from catfit.models.core.response import ResponseModel
from catfit.models.core.statistic import draw_shuffle
from catfit.models.kernels.packing import build_lane_indices, count_packs
from catfit.models.kernels.simulation import Schedule

# A whole chunk is always drawn, so a longer simulation starts with the replications of a shorter
# one. A replication's index in its chunk is its jackknife group.
CHUNK_SIZE = 128
PACKS_PER_CHUNK = count_packs(CHUNK_SIZE)
_MAX_CACHED_TRIAL_COUNT = 1000


class Chunk:
    """Up to `CHUNK_SIZE` replications that are drawn and simulated together.

    `schedule`, `segment_edges` and `participants` are those of a `ScheduleBatch`, sliced to the
    packs that hold the `replication_count` replications.
    """

    def __init__(
        self, design: Design, response: ResponseModel, replications: Replications, index: int
    ) -> None:
        self.first_replication, self.replication_count = index * CHUNK_SIZE, replications.count
        self._rng = replications.create_generator(index)
        is_active = build_lane_indices(CHUNK_SIZE) < replications.count
        batch = design.draw_batch(self.first_replication, is_active, response, self._rng)
        pack_count = count_packs(replications.count)
        self.schedule = Schedule._make(array[:pack_count] for array in batch.schedule)
        self.segment_edges = batch.segment_edges[:pack_count]
        self.participants = batch.participants[:pack_count]

    @cached_property
    def shuffle(self) -> NDArray[np.intp]:
        """The permutation for the shuffled controls."""
        return draw_shuffle(self.schedule.valid, self._rng)


# A search reuses its chunks in every generation. Only one long chunk is cached, to limit memory.
_draw_short_chunk, _draw_long_chunk = lru_cache(maxsize=32)(Chunk), lru_cache(maxsize=1)(Chunk)


def iter_chunks(
    design: Design, response: ResponseModel, replications: Replications
) -> Iterator[Chunk]:
    """Yield the chunks that make up `replications`. They are cached, so do not modify them."""
    is_short = design.trial_count <= _MAX_CACHED_TRIAL_COUNT
    draw_chunk = _draw_short_chunk if is_short else _draw_long_chunk
    for index, offset in enumerate(range(0, replications.count, CHUNK_SIZE)):
        replication_count = min(CHUNK_SIZE, replications.count - offset)
        yield draw_chunk(design, response, replace(replications, count=replication_count), index)
