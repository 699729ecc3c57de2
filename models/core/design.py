"""The interface through which a simulation obtains its trials."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.grid import Grid
from catfit.models.core.response import ResponseModel
from catfit.models.core.trials import Segments
from catfit.models.kernels.simulation import Schedule

MAX_DIMENSION_COUNT = 16


class ScheduleBatch(NamedTuple):
    """The trials of replications that are drawn together."""

    schedule: Schedule
    # The first trial of each segment, then the length: (packs or 1, segments + 1, lanes).
    segment_edges: NDArray[np.float32]
    participants: NDArray[np.intp]  # each lane's participant index: (packs, lanes)


class Design(Hashable, Protocol):
    """An experiment's trials, generated or recorded."""

    @property
    def category_count(self) -> int: ...

    @property
    def dimension_count(self) -> int: ...

    @property
    def trial_count(self) -> int:
        """The length of a schedule, which includes practice."""

    @property
    def recorded_length(self) -> int | None:
        """The trial count of the longest participant, or None if the trials are generated."""

    @property
    def extra_names(self) -> tuple[str, ...]:
        """The names of the columns of `Schedule.extra`."""

    @property
    def grid(self) -> Grid | None: ...

    @property
    def segments(self) -> Segments: ...

    def draw_batch(
        self,
        first_replication: int,
        is_active: NDArray[np.bool_],
        response: ResponseModel,
        rng: np.random.Generator,
    ) -> ScheduleBatch:
        """Draw a replication for every lane of `is_active`, which has shape (packs, lanes).

        Inactive lanes get trials too, but none of them is valid.
        """
