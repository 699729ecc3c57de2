"""The interface of a representation for the learning rules: linear algebra with its rows h_k."""

from collections.abc import Callable
from dataclasses import dataclass

from catfit.models.core.ordered_learner import Predict
from catfit.models.core.parameters import Option
from catfit.models.kernels.lanes import Fields, Lanes, Rows
from catfit.models.kernels.program import RowCounts


@dataclass(frozen=True)
class _Form:
    """A storage format for the mean ψ and the covariance Σ. The fields are those of `Model`."""

    state: Callable[[int], RowCounts]
    start: Callable[[Fields, Fields, int], None]
    predict: Predict


@dataclass(frozen=True)
class AscentForm(_Form):
    """`ascend(state, p, category_count, mean_step, mean_gradient, variance_gradient)` takes a
    gradient step on ψ and Σ, given the derivatives with respect to each category's μ_k and u_k, and
    then constrains Σ.
    """

    ascend: Callable[[Fields, Fields, int, Lanes, Rows, Rows], None]
    has_covariances: bool
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class FilterForm(_Form):
    """`condition(state, category_count, category, shift, weight, noise)` adds `shift` Σh to ψ and
    subtracts `weight` (Σh)(Σh)ᵀ from Σ. Here h is the category's row, and `weight` is
    1 / (hΣhᵀ + `noise`).

    `drift(state, category_count, transition, noise)` multiplies ψ by the number `transition`
    and Σ by its square, and adds `noise` I to Σ.
    """

    condition: Callable[[Fields, int, Lanes, Lanes, Lanes, Lanes], None]
    drift: Callable[[Fields, int, Lanes, Lanes], None]


@dataclass(frozen=True)
class Representation:
    """The rows h_k, with a storage format for each learning rule."""

    name: str
    description: str
    for_ascent: AscentForm
    for_filter: FilterForm
    row_growth: float = 0.0  # |h_k| is proportional to the category count to this power
