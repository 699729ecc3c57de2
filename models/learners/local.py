"""The localist representation: h_k is the k-th unit vector, so Σ stays diagonal."""

from catfit.models.core.ordered_learner import Category
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, Rows, maximum
from catfit.models.kernels.program import RowCounts
from catfit.models.learners.representation import AscentForm, FilterForm, Representation


def _declare_state(category_count: int) -> RowCounts:
    return {"psi": category_count, "sigma": category_count}


@inlined
def _initialize_state(state: Fields, p: Fields, category_count: int) -> None:
    for k in range(category_count):
        state.psi[k] = category_count / 2 + p.head_start * (k - (category_count - 1) / 2)
        state.sigma[k] = p.sigma0


@inlined
def _predict_prototype(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    return state.psi[k], state.sigma[k]


@inlined
def _apply_gradient(
    state: Fields,
    p: Fields,
    category_count: int,
    mean_step: Lanes,
    mean_gradient: Rows,
    variance_gradient: Rows,
) -> None:
    for k in range(category_count):
        state.psi[k] += mean_step * mean_gradient[k]
        state.sigma[k] = maximum(state.sigma[k] + p.eps_sigma_diag * variance_gradient[k], 0)


@inlined
def _condition_on_exemplar(
    state: Fields, category_count: int, category: Lanes, shift: Lanes, weight: Lanes, noise: Lanes
) -> None:
    sigma = state.sigma[category]
    state.psi[category] += shift * sigma
    # Equal to sigma - weight * sigma², which would cancel when the noise is small.
    state.sigma[category] = sigma * weight * noise


@inlined
def _apply_drift(state: Fields, category_count: int, transition: Lanes, noise: Lanes) -> None:
    for k in range(category_count):
        state.psi[k] *= transition
        state.sigma[k] = transition * transition * state.sigma[k] + noise


LOCAL = Representation(
    "local",
    "one independent prototype for each category",
    AscentForm(
        _declare_state,
        _initialize_state,
        _predict_prototype,
        _apply_gradient,
        has_covariances=False,
    ),
    FilterForm(
        _declare_state, _initialize_state, _predict_prototype, _condition_on_exemplar, _apply_drift
    ),
)
