"""The distributed representation of K categories: h_k = (n, K + 1 - n, 1) with n = k + 1.

With m = (K + 1) / 2 and the position x = n - m, the row is (m + x, m - x, 1). So μ_k is a line
in x and u_k a parabola. The state keeps their coefficients with ψ and Σ, which makes each
category cost three multiplications.
"""

from catfit.models.core.ordered_learner import Category
from catfit.models.core.parameters import Option
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    Fields,
    Lanes,
    Rows,
    clip,
    maximum,
    only,
    sqrt,
    where,
    zeros_like,
)
from catfit.models.kernels.program import RowCounts
from catfit.models.learners.representation import AscentForm, FilterForm, Representation

CONSTRAINT = Option(
    "constraint",
    "psd keeps Σ a covariance matrix; pairwise is the paper's rule, which does not",
    ("psd", "pairwise"),
)
_PSD_INDEX = CONSTRAINT.choices.index("psd")


def _declare_state(category_count: int) -> RowCounts:
    entries = dict.fromkeys(("s11", "s22", "s33", "s12", "s13", "s23"))
    return {"psi": 3, **entries, "line": 2, "parabola": 3}


@inlined
def _refresh_coefficients(state: Fields, category_count: int) -> None:
    m = (category_count + 1) / 2
    state.line[0] = m * (state.psi[0] + state.psi[1]) + state.psi[2]
    state.line[1] = state.psi[0] - state.psi[1]
    diagonal_sum = state.s11 + state.s22
    state.parabola[0] = (
        m * m * (diagonal_sum + 2 * state.s12) + 2 * m * (state.s13 + state.s23) + state.s33
    )
    state.parabola[1] = 2 * (m * (state.s11 - state.s22) + (state.s13 - state.s23))
    state.parabola[2] = diagonal_sum - 2 * state.s12


@inlined
def _initialize_state(state: Fields, p: Fields, category_count: int) -> None:
    state.psi[0], state.psi[1], state.psi[2] = (
        p.head_start / 2,
        p.head_start / -2,
        category_count / 2,
    )
    state.s11 = state.s22 = state.s33 = p.sigma0
    _refresh_coefficients(state, category_count)


@inlined
def _predict_prototype(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    x = k - (category_count - 1) / 2
    variance = state.parabola[0] + x * (state.parabola[1] + x * state.parabola[2])
    return state.line[0] + x * state.line[1], maximum(variance, 0)


@inlined
def _apply_gradient(
    state: Fields,
    p: Fields,
    category_count: int,
    mean_step: Lanes,
    mean_gradient: Rows,
    variance_gradient: Rows,
) -> None:
    # The sums over h_k and h_kᵀh_k follow from these moments in x.
    a0 = a1 = b0 = b1 = b2 = zeros_like(mean_step)
    for k in range(category_count):
        x = k - (category_count - 1) / 2
        a0 += mean_gradient[k]
        a1 += x * mean_gradient[k]
        b0 += variance_gradient[k]
        b1 += x * variance_gradient[k]
        b2 += x * x * variance_gradient[k]

    m = (category_count + 1) / 2
    state.psi[0] += mean_step * (m * a0 + a1)
    state.psi[1] += mean_step * (m * a0 - a1)
    state.psi[2] += mean_step * a0
    state.s11 += p.eps_sigma_diag * (m * m * b0 + b2 + 2 * m * b1)
    state.s22 += p.eps_sigma_diag * (m * m * b0 + b2 - 2 * m * b1)
    state.s33 += p.eps_sigma_diag * b0
    # σ_ij and σ_ji are one parameter, hence the 2.
    off_step = 2 * p.eps_sigma_off
    state.s12 += off_step * (m * m * b0 - b2)
    state.s13 += off_step * (m * b0 + b1)
    state.s23 += off_step * (m * b0 - b1)
    _constrain_covariance(state, p)
    _refresh_coefficients(state, category_count)


@inlined
def _constrain_covariance(state: Fields, p: Fields) -> None:
    s11, s22, s33 = maximum(state.s11, 0), maximum(state.s22, 0), maximum(state.s33, 0)
    limit12, limit13, limit23 = sqrt(s11 * s22), sqrt(s11 * s33), sqrt(s22 * s33)
    s12 = clip(state.s12, -limit12, limit12)
    s13 = clip(state.s13, -limit13, limit13)
    s23 = clip(state.s23, -limit23, limit23)

    # Σ is positive semidefinite when the covariance of the first two, given the third, is.
    inverse33 = only(s33 > 0, 1 / s33)
    centre = s13 * inverse33 * s23
    radius = sqrt(maximum(s11 - s13 * inverse33 * s13, 0) * maximum(s22 - s23 * inverse33 * s23, 0))
    state.s12 = where(p.constraint == _PSD_INDEX, clip(s12, centre - radius, centre + radius), s12)
    state.s11, state.s22, state.s33, state.s13, state.s23 = s11, s22, s33, s13, s23


_ASCENT = AscentForm(
    _declare_state,
    _initialize_state,
    _predict_prototype,
    _apply_gradient,
    has_covariances=True,
    options=(CONSTRAINT,),
)


# The Kalman rule never observes one direction of Σ, which stays at sigma0 and makes hΣhᵀ cancel.
# So its form keeps only what the prototypes depend on, with the parabola as
# u = minimum_variance + curvature * (x - pivot)². Its update involves no subtraction.


@inlined
def _initialize_filter(state: Fields, p: Fields, category_count: int) -> None:
    m = (category_count + 1) / 2
    state.level, state.slope = category_count / 2, p.head_start
    state.minimum_variance, state.curvature = (2 * m * m + 1) * p.sigma0, 2 * p.sigma0


@inlined
def _predict_from_filter(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    x = k - (category_count - 1) / 2
    offset = x - state.pivot
    return state.level + x * state.slope, state.minimum_variance + state.curvature * offset * offset


@inlined
def _condition_on_exemplar(
    state: Fields, category_count: int, category: Lanes, shift: Lanes, weight: Lanes, noise: Lanes
) -> None:
    offset = category - (category_count - 1) / 2 - state.pivot
    rotation = shift * state.curvature * offset
    state.level += shift * state.minimum_variance - rotation * state.pivot
    state.slope += rotation
    pivot_variance = state.minimum_variance + noise
    gain = state.minimum_variance / pivot_variance
    state.pivot += gain * offset
    state.minimum_variance = gain * noise
    state.curvature *= pivot_variance * weight


@inlined
def _apply_drift(state: Fields, category_count: int, transition: Lanes, noise: Lanes) -> None:
    m = (category_count + 1) / 2
    state.level *= transition
    state.slope *= transition
    curvature = transition * transition * state.curvature
    state.curvature = curvature + 2 * noise
    pivot = only(state.curvature > 0, curvature / state.curvature) * state.pivot
    noise_factor = 2 * m * m + 1 + 2 * pivot * state.pivot
    state.minimum_variance = transition * transition * state.minimum_variance + noise * noise_factor
    state.pivot = pivot


_FILTER = FilterForm(
    lambda category_count: dict.fromkeys(
        ("level", "slope", "minimum_variance", "curvature", "pivot")
    ),
    _initialize_filter,
    _predict_from_filter,
    _condition_on_exemplar,
    _apply_drift,
)

DISTRIBUTED = Representation(
    "distrib", "equally spaced prototypes that share three dimensions", _ASCENT, _FILTER, 1
)
