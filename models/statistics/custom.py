"""User-defined statistics: a value for each participant, averaged over participants."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.estimates import Array, to_float_array
from catfit.models.core.statistic import CustomStatistic, PackedTrials
from catfit.models.kernels.packing import unpack_lanes


class _TrialTuple(NamedTuple):
    target: NDArray[np.float64]
    stimulus: NDArray[np.float64]  # NaN in production
    deviation: NDArray[np.float64]
    correct: NDArray[np.float64]  # 1 or 0


class TrialArrays(_TrialTuple):
    """Human or simulated trials, as arrays of shape (participants, trials).

    All are NaN in practice, in a gap, without a valid response, and after a participant's end.
    It unpacks as `target, stimulus, deviation, correct`.

    Attributes:
        response: The chosen category from 1, or the production.
        extra: The columns of `data.extra`, by name.
    """

    response: Array
    extra: Mapping[str, Array]


class _ExtraColumns(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise InputError(
            f"a statistic reads the column {name!r}, so it needs a table of trials with "
            f'extra = ["{name}"] under [data]'
        )


class CustomSums:
    """A count and a total for each of `statistics`.

    With a `recorded_length`, `TrialArrays` get that many columns: assumed practice is removed from
    the start, and a chunk of short participants is padded.
    """

    def __init__(
        self, statistics: Mapping[str, CustomStatistic], recorded_length: int | None
    ) -> None:
        self.size = 2 * len(statistics)
        self._statistics, self._recorded_length = statistics, recorded_length

    def add_trials(
        self,
        trials: PackedTrials,
        sums: Array,
        stimulus: NDArray[Any] | None = None,
    ) -> None:
        """Add to `sums`, of shape (packs or 1, size, lanes).

        Raises:
            InputError: If a statistic does not return one number for each participant.
        """
        if not self._statistics:
            return
        is_used = trials.valid.any(axis=1).ravel()
        sources = trials.target, stimulus, trials.columns.get("deviation"), trials.correct
        unpack = partial(self._unpack_participants, valid=trials.valid, is_used=is_used)
        arrays = TrialArrays._make(map(unpack, sources))
        arrays.response = unpack(trials.columns.get("response"))
        arrays.extra = _ExtraColumns({name: unpack(x) for name, x in trials.extra.items()})
        pack_count = min(len(sums), len(trials.valid))  # a last chunk may have fewer packs
        for index, (name, statistic) in enumerate(self._statistics.items()):
            with np.errstate(all="ignore"):
                result = to_float_array(statistic(arrays))
            if result.shape != (is_used.sum(),):
                raise InputError(
                    f"the statistic {name} must return one number for each of {is_used.sum()} "
                    f"participants, not an array of shape {result.shape}"
                )
            values = np.full(len(is_used), np.nan)
            values[is_used] = result
            by_pack = values.reshape(-1, pack_count, sums.shape[-1])
            sums[:pack_count, 2 * index] += (~np.isnan(by_pack)).sum(axis=0)
            sums[:pack_count, 2 * index + 1] += np.nansum(by_pack, axis=0)

    def compute_statistics(self, sums: Array) -> dict[str, Array]:
        """Return the means from `sums` of shape (..., size)."""
        means = sums[..., 1::2] / sums[..., ::2]
        return dict(zip(self._statistics, np.moveaxis(means, -1, 0), strict=True))

    def _unpack_participants(
        self, array: NDArray[Any] | None, valid: NDArray[np.bool_], is_used: NDArray[np.bool_]
    ) -> Array:
        masked = np.where(valid, np.nan if array is None else array.astype(np.float64), np.nan)
        by_participant = unpack_lanes(masked, len(is_used))[is_used]
        if length := self._recorded_length:
            padding = (0, 0), (0, max(length - by_participant.shape[1], 0))
            by_participant = np.pad(by_participant[:, -length:], padding, constant_values=np.nan)
        by_participant.flags.writeable = False  # all statistics share it
        return by_participant
