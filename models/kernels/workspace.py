"""The memory and compilation that the simulation and likelihood kernels share."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.kernels.compilation import compile_cached
from catfit.models.kernels.lanes import WIDTH, allocate_aligned, build_record_dtype
from catfit.models.kernels.program import Program


class CapacityError(InputError):
    """A learner needed more exemplars or clusters than its capacity."""


class Workspace:
    """The buffers of one kernel call.

    Attributes:
        arrays: The kernel's first argument: a parameter record for each pack, the state as a
            record and as rows, rows to save the state in, the scratch record, and the extra
            columns as a record and as rows.
    """

    def __init__(self, program: Program, pack_count: int) -> None:
        parameter_dtype, state_dtype, scratch_dtype, extra_dtype = _build_dtypes(program)
        self._sources = program.parameter_sources
        row_size = np.dtype(program.precision).itemsize * WIDTH
        state_start = pack_count * len(self._sources)
        saved_start = state_start + state_dtype.itemsize // row_size
        scratch_start = saved_start + state_dtype.itemsize // row_size
        extra_start = scratch_start + scratch_dtype.itemsize // row_size
        row_count = extra_start + extra_dtype.itemsize // row_size
        rows = allocate_aligned((row_count, WIDTH), program.precision)
        self._parameter_rows = rows[:state_start].reshape(pack_count, -1, WIDTH)
        state_rows = rows[state_start:saved_start]
        self.arrays = (
            self._parameter_rows.ravel().view(parameter_dtype),
            state_rows.ravel().view(state_dtype),
            state_rows,
            rows[saved_start:scratch_start],
            rows[scratch_start:extra_start].ravel().view(scratch_dtype),
            rows[extra_start:].ravel().view(extra_dtype),
            rows[extra_start:],
        )

    @property
    def state(self) -> Any:
        """The learner's fields, after the last pack."""
        return self.arrays[1][0]

    def load_parameters(self, values: NDArray[np.float64]) -> None:
        """Set the parameters from candidates of shape ([packs,] values, lanes or 1)."""
        pack_count = len(values) if values.ndim == 3 else None
        self._parameter_rows[:pack_count] = values.take(self._sources, axis=-2)


def compile_kernel(program: Program, kernel: Callable[..., float]) -> Callable[..., float]:
    """Compile a `kernel` that calls the functions of `program`."""
    return compile_cached(
        kernel,
        variant=f"{program.key} {program.sizes} {program.reads_columns} {_build_dtypes(program)}",
        callees=(program.initialize, program.update, program.response, program.monitor),
    )


def validate_item_count(program: Program, item_count: float) -> None:
    """Raise `CapacityError` if the `item_count` that a kernel returned exceeds the capacity."""
    if item_count > program.sizes.capacity:
        raise CapacityError(
            f"the learner needs at least {item_count:.0f} exemplars or clusters, but its capacity "
            f"is {program.sizes.capacity}"
        )


@cache
def _build_dtypes(program: Program) -> tuple[np.dtype[Any], ...]:
    stimuli = dict.fromkeys(("stimulus", "exemplar"), program.sizes.dimension_count)
    scratch = {**stimuli, **program.response.scratch, **program.monitor.scratch}
    state = program.state_rows or {"unused": None}  # a record type needs at least one field
    extra = dict.fromkeys(program.extra_names or ("unused",))
    records = (program.parameter_rows, state, scratch, extra)
    return tuple(build_record_dtype(row_counts, program.precision) for row_counts in records)
