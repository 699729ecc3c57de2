"""The components from which the simulation and likelihood kernels are compiled.

Every function here is `inlined`. `state`, `p` (the parameters) and `scratch` are `Fields`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, Mask, Rows

type Precision = Literal["float32", "float64"]
# The number of rows of each named field, or None for a scalar.
type RowCounts = Mapping[str, int | None]


class Sizes(NamedTuple):
    """A learner's compile-time constants."""

    category_count: int
    dimension_count: int
    capacity: int  # of exemplars or clusters; 0 if the learner stores none


class Example(NamedTuple):
    """One labelled stimulus in each lane. The last two fields need `LearnerSpec.columns`."""

    stimulus: Rows  # a row for each dimension
    category: Lanes  # from 0 to category_count - 1
    practice: Mask
    error: Mask  # the response on this trial was wrong or missing
    response: Lanes  # a label from 1, or a production; NaN if there is none
    extra: Fields  # the table's extra columns


class ResponseFunctions(NamedTuple):
    """A response model for one learner. Both kernels use the same instance.

    Attributes:
        scratch: The fields that the functions need in `scratch`.
        sample: `(state, p, scratch, target, stimulus, noise, uniform)` returns a response.
        compute_probability: `(state, p, scratch, target, stimulus, low, high)` returns the
            probability of a response in [low, high), given no lapse.
        compute_log_probability: `(p, probability, lapse_probability)` adds the lapses.
        derive_label: `(target, response, shown)` returns the category to learn, and whether the
            response is correct.
        derive_coordinate: `(coordinate, response, shown)` returns one dimension of the stimulus
            to learn.

    The last two also accept NumPy arrays, which is how recorded responses are converted.
    """

    scratch: RowCounts
    sample: Callable[[Fields, Fields, Fields, Lanes, Rows, Lanes, Lanes], Lanes]
    compute_probability: Callable[[Fields, Fields, Fields, Lanes, Rows, float, float], Lanes]
    compute_log_probability: Callable[[Fields, Lanes, float], Lanes]
    derive_label: Callable[[Lanes, Lanes, Mask], tuple[Lanes, Mask]]
    derive_coordinate: Callable[[Lanes, Lanes, Mask], Lanes]


class Outcome(NamedTuple):
    """The outcome of one simulated trial, in each lane."""

    target: Lanes
    response: Lanes  # meaningless where `shown`
    shown: Mask
    exemplar: Rows  # the stimulus that is learned


class Cursor(NamedTuple):
    """The position of the current trial in a monitor's output."""

    rows: Rows
    trial_index: int
    stride: int  # rows from one column to the next
    is_detailed: bool


@inlined
def write_column(cursor: Cursor, column_index: int, value: Lanes) -> None:
    """Store `value` in the current trial's row of a monitor's column."""
    cursor.rows[column_index * cursor.stride + cursor.trial_index] = value


class Monitor(NamedTuple):
    """A paradigm's measurements of a learner.

    The functions pass on an `extent`, the largest magnitude so far of whatever the paradigm
    bounds. A lane has diverged once its extent is NaN or exceeds `limit`.

    Attributes:
        columns: The outputs for each trial. Their rows are numbered consecutively from 0.
        detail_columns: Additional outputs, which are written only if `cursor.is_detailed`.
        scratch: The fields that the functions need in `scratch`.
        limit: The maximum extent of a lane that has not diverged.
        start: `(state, p, scratch)` is called after the learner is initialised.
        record_response: `(state, p, outcome, cursor, extent)` is called before each update.
        record_update: `(state, p, scratch, outcome, cursor, extent)` is called after it.
        measure_state: `(state, p, extent)` replaces the other three in a likelihood.
    """

    columns: RowCounts
    detail_columns: RowCounts
    scratch: RowCounts
    limit: float
    start: Callable[[Fields, Fields, Fields], None]
    record_response: Callable[[Fields, Fields, Outcome, Cursor, Lanes], Lanes]
    record_update: Callable[[Fields, Fields, Fields, Outcome, Cursor, Lanes], Lanes]
    measure_state: Callable[[Fields, Fields, Lanes], Lanes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """A learner with a response model and a monitor, for fixed sizes.

    Attributes:
        key: Distinguishes programs in the disk cache, in addition to the code of their functions.
        parameter_rows: The fields of `p`.
        parameter_sources: For each row of those fields, its index in a candidate.
        state_rows: The fields of `state`. With a capacity, they include `item_count`.
        reads_columns: Whether the kernels fill in `Example.response` and `Example.extra`.
        extra_names: The fields of `Example.extra`, in the order of the trials' columns.
    """

    key: str
    sizes: Sizes
    precision: Precision
    parameter_rows: RowCounts
    parameter_sources: NDArray[np.intp]
    state_rows: RowCounts
    initialize: Callable[[Fields, Fields, Sizes], None]
    update: Callable[[Fields, Fields, Sizes, Example], None]
    response: ResponseFunctions
    monitor: Monitor
    reads_columns: bool
    extra_names: tuple[str, ...]

    @property
    def work_per_trial(self) -> int:
        """The approximate number of values accessed per trial, for estimates of run time."""
        return self.sizes.category_count + self.sizes.capacity * self.sizes.dimension_count


@inlined
def detect_error(correct: Any, shown: Any, missing: Any) -> Any:
    """Return `Example.error`, from masks or from boolean arrays."""
    return ~(correct | shown) | missing
