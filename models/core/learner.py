"""The general learner: vector stimuli and unordered categories."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Self, get_args

from catfit.errors import InputError
from catfit.models.core.parameters import ModelSpec, Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, Mask, Rows, reduce_max, where
from catfit.models.kernels.program import Example, Precision, RowCounts, Sizes
from catfit.models.kernels.workspace import CapacityError

__all__ = [
    "CapacityError",
    "Example",
    "Learner",
    "LearnerSpec",
    "Sizes",
    "allocate_item",
    "count_items",
]


RESPONSE_COLUMN = "response"


@dataclass(frozen=True, kw_only=True)
class LearnerSpec(ModelSpec, ABC):
    """A model that runs in the compiled kernels.

    Attributes:
        precision: The floating-point type of simulations. Stored likelihoods are float64.
        columns: What `update` reads besides the exemplar: "response", and names of `data.extra`.
        split: The vector parameters that have been flattened to NAME_1, NAME_2, and so on.
        version: A hash of a plug-in's source, which invalidates its compiled code.
    """

    precision: Precision = "float64"
    columns: tuple[str, ...] = ()
    split: tuple[str, ...] = ()
    version: str = ""

    @property
    def extra_names(self) -> tuple[str, ...]:
        """The `columns` that a study must list in `data.extra`."""
        return tuple(name for name in self.columns if name != RESPONSE_COLUMN)

    @abstractmethod
    def to_learner(self) -> Learner:
        """Return this model in the form that the kernels run."""

    def validate(self) -> None:
        """Raise `InputError` for a declaration that would otherwise fail far from its cause."""
        if not callable(getattr(self, "state", None)):
            raise InputError(f"the state of {self.name} must be a function that returns its sizes")
        if not isinstance(self.parameters, tuple) or not isinstance(self.options, tuple):
            raise InputError(f"the parameters and options of {self.name} must be tuples")
        if not isinstance(self.columns, tuple) or not all(
            isinstance(name, str) and name.isidentifier() for name in self.columns
        ):
            raise InputError(
                f"the columns of {self.name} must be a tuple of identifiers, not {self.columns!r}"
            )
        if self.precision not in get_args(Precision.__value__):
            raise InputError(f"the precision of {self.name} must be float32 or float64")
        names = [*self.parameter_names, *(option.name for option in self.options)]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{self.name} has two parameters named {duplicates[0]}")

    def flatten_vectors(self, lengths: Mapping[str, int]) -> Self:
        """Return a copy with each parameter in `lengths` as that many scalars, from NAME_1."""
        parameters: list[Parameter] = []
        for parameter in self.parameters:
            if parameter.name in lengths:
                names = (f"{parameter.name}_{i + 1}" for i in range(lengths[parameter.name]))
                parameters += (replace(parameter, name=name, shape="scalar") for name in names)
            else:
                parameters.append(parameter)
        split = tuple(sorted({*self.split, *lengths}))
        return replace(self, parameters=tuple(parameters), split=split)

    def split_by_category(self, names: Collection[str], category_count: int) -> Self:
        """Return a copy in which the parameters in `names` have a value for each category."""
        return self.flatten_vectors(dict.fromkeys(names, category_count))

    def list_vector_rows(self, name: str) -> list[str]:
        """Return the scalar parameter that fills each row of the flattened vector `name`."""
        elements = (f"{name}_{index}" for index in count(1))
        return list(takewhile(set(self.parameter_names).__contains__, elements))


@dataclass(frozen=True, kw_only=True)
class Learner(LearnerSpec):
    """A learner of categories 0 to `sizes.category_count - 1`.

    Its functions are `inlined` and work on lanes. They take the state and the parameters as
    `Fields`, and then the `Sizes`. A stimulus and a vector parameter are `Rows`.

    Attributes:
        state: Returns the number of rows of each field of the state, or None for a scalar.
        initialize: `(state, p, sizes)` sets the state, which begins as zeros.
        update: `(state, p, sizes, example)` learns from one `Example`.
        compute_log_evidence: `(state, p, sizes, stimulus, evidence)` sets `evidence[k]` to the
            unnormalised log probability of each category k. Classification requires it.
        predict_prototype: `(state, p, sizes, k)` returns the mean and variance of a prototype on
            one dimension. Production requires it.
        capacity: The largest number of exemplars or clusters, which is fixed at compile time. The
            learner obtains each slot from `allocate_item`. On overflow, the simulation or
            likelihood raises `CapacityError`.
    """

    state: Callable[[Sizes], RowCounts]
    initialize: Callable[[Fields, Fields, Sizes], None]
    update: Callable[[Fields, Fields, Sizes, Example], None]
    compute_log_evidence: Callable[[Fields, Fields, Sizes, Rows, Rows], None] | None = None
    predict_prototype: Callable[[Fields, Fields, Sizes, Lanes], tuple[Lanes, Lanes]] | None = None
    capacity: int = 0

    def to_learner(self) -> Learner:
        return self


@inlined
def allocate_item(state: Fields, is_needed: Mask) -> Lanes:
    """Return the slot of a new exemplar or cluster where `is_needed`, and -1 in other lanes."""
    slot = where(is_needed, state.item_count, -1)
    state.item_count = where(is_needed, state.item_count + 1, state.item_count)
    return slot


@inlined
def count_items(state: Fields, sizes: Sizes) -> int:
    """Return the number of slots that any lane uses. `state.item_count` has each lane's count."""
    return min(int(reduce_max(state.item_count)), sizes.capacity)
