"""The two learning rules. Each turns any representation into a model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from catfit.models.core.ordered_learner import HEAD_START, Feedback, Model
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    Fields,
    decay,
    minimum,
    of,
    only,
    reduce_all,
    sqrt,
    where,
    zeros_like,
)
from catfit.models.kernels.program import RowCounts
from catfit.models.learners.parameters import V_C
from catfit.models.learners.representation import Representation

_SIGMA0_MEANING = "prototype uncertainty at the start: Σ = sigma0 · I"


def gradient_ascent(representation: Representation, defaults: Mapping[str, float]) -> Model:
    """Return a model that takes gradient steps on the log posterior of the exemplar's label.

    `defaults` maps parameter names to default values.
    """
    form = representation.for_ascent
    predict, ascend = form.predict, form.ascend

    def declare_state(category_count: int) -> RowCounts:
        scratch = dict.fromkeys(
            ("mean_gradient", "variance_gradient", "half_squared_distance", "density"),
            category_count,
        )
        return {**form.state(category_count), **scratch}

    @inlined
    def learn_exemplar(state: Fields, p: Fields, category_count: int, feedback: Feedback) -> None:
        min_misfit = zeros_like(p.eps_psi) + 3e38
        for k in range(category_count):
            mean, variance = predict(state, p, category_count, k)
            distance, inverse = feedback.exemplar - mean, 1 / (variance + of(p.v_c, k))
            half_squared_distance = 0.5 * distance * (distance * inverse)
            # Derivatives of log Normal(exemplar; μ_k, s_k), weighted below.
            state.mean_gradient[k] = distance * inverse
            state.variance_gradient[k] = (half_squared_distance - 0.5) * inverse
            state.half_squared_distance[k], state.density[k] = half_squared_distance, sqrt(inverse)
            min_misfit = minimum(min_misfit, half_squared_distance)

        total = zeros_like(min_misfit)
        for k in range(category_count):
            state.density[k] *= decay(state.half_squared_distance[k] - min_misfit)
            total += state.density[k]

        scale = 1 / total
        for k in range(category_count):
            is_label = only(feedback.category == k, zeros_like(scale) + 1)
            residual = is_label - state.density[k] * scale
            state.mean_gradient[k] *= residual
            state.variance_gradient[k] *= residual

        mean_step = where(feedback.error, p.eps_psi * p.error_gain, p.eps_psi)
        mean_step = where(feedback.practice, p.eps_practice, mean_step)
        ascend(state, p, category_count, mean_step, state.mean_gradient, state.variance_gradient)

    # A step moves prototypes by |h|² times its size, and their variances by |h|⁴ times.
    define_quadratic, define_quartic = (
        partial(Parameter, scale="log", growth=-n * representation.row_growth) for n in (2, 4)
    )
    parameters = [
        define_quadratic("eps_psi", "step size of the mean ψ", 0, 1e-4, 1.0),
        define_quartic("eps_sigma_off", "step size of the covariances in Σ", 0, 1e-9, 1e-3),
        define_quartic("eps_sigma_diag", "step size of the variances in Σ", 0, 1e-9, 0.1),
        define_quadratic("sigma0", _SIGMA0_MEANING, 0, 1e-4, 1.0),
        replace(V_C, high=4.0),
        define_quadratic(
            "eps_practice",
            "step size of the mean ψ during practice",
            0,
            1e-3,
            3.0,
            in_practice=True,
        ),
        Parameter(
            "error_gain", "factor on eps_psi after an error", 1, 1, 30, searched=False, scale="log"
        ),
        HEAD_START,
    ]
    if not form.has_covariances:
        parameters = [p for p in parameters if p.name != "eps_sigma_off"]
    return Model(
        name=f"mlga-{representation.name}",
        description=f"maximum-likelihood gradient ascent; {representation.description}",
        parameters=_apply_defaults(defaults, parameters),
        options=form.options,
        state=declare_state,
        start=form.start,
        predict=predict,
        update=learn_exemplar,
        precision="float32",
    )


def kalman_filter(representation: Representation, defaults: Mapping[str, float]) -> Model:
    """Return a model that applies the Kalman update for one prototype, with noise `v_c`.

    `defaults` maps parameter names to default values.
    """
    form = representation.for_filter
    predict, condition, drift = form.predict, form.condition, form.drift

    @inlined
    def learn_exemplar(state: Fields, p: Fields, category_count: int, feedback: Feedback) -> None:
        mean, variance = predict(state, p, category_count, feedback.category)
        noise = of(p.v_c, feedback.category)
        weight = 1 / (variance + noise)
        shift = (feedback.exemplar - mean) * weight
        condition(state, category_count, feedback.category, shift, weight, noise)
        if not reduce_all((p.transition == 1) & (p.process_noise == 0)):
            drift(state, category_count, p.transition, p.process_noise)

    define_variance = partial(Parameter, scale="log", growth=-2 * representation.row_growth)
    parameters = [
        define_variance("sigma0", _SIGMA0_MEANING, 0, 1e-4, 100.0),
        V_C,
        Parameter("transition", "A = transition · I", 1, 0.9, 1.1, searched=False, scale="log"),
        define_variance("process_noise", "Q = process_noise · I", 0, 1e-8, 1.0, searched=False),
        HEAD_START,
    ]
    return Model(
        name=f"kfu-{representation.name}",
        description=f"Kalman filter update; {representation.description}",
        parameters=_apply_defaults(defaults, parameters),
        state=form.state,
        start=form.start,
        predict=predict,
        update=learn_exemplar,
        precision="float32",
    )


def _apply_defaults(
    defaults: Mapping[str, float], parameters: list[Parameter]
) -> tuple[Parameter, ...]:
    return tuple(replace(p, default=defaults.get(p.name, p.default)) for p in parameters)
