"""Production: given a target category, the learner produces an exemplar of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.models.core.learner import Learner, Sizes
from catfit.models.core.parameters import Parameter
from catfit.models.core.response import LAPSE, ResponseModel
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    Fields,
    Lanes,
    Mask,
    Rows,
    clip,
    floor,
    gather,
    log,
    maximum,
    normal_cdf,
    only,
    reduce_all,
    reduce_max,
    sqrt,
    to_float64,
    where,
)
from catfit.models.kernels.likelihood import Predictor
from catfit.models.kernels.program import ResponseFunctions

MOTOR_SD = Parameter(
    "motor_sd", "SD of noise added to a response", 0.0, 0.01, 3.0, searched=False, scale="log"
)
# A lapse is uniform on the categories' range. Outside it, this fraction of the density keeps one
# outlier from dominating the likelihood, and adds too little mass to bias an estimate.
_OUTLIER_DENSITY_RATIO = 1e-3


class ProductionResponse(ResponseModel):
    """A normal draw around the target's prototype, rounded to the grid if there is one.

    The learner learns from its response, under the label of the category in which it fell. A lapse
    is uniform on the range of all categories, or among the grid's choices.
    """

    parameters = (MOTOR_SD, LAPSE)
    presents_stimuli = False

    def validate_learner(self, learner: Learner) -> None:
        if learner.predict_prototype is None:
            raise InputError(f"to produce, {learner.name} needs predict_prototype")

    def draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
        return rng.standard_normal(shape, np.float32)

    def compute_lapse_probabilities(
        self, bins: Array, category_count: int, grid: Grid | None
    ) -> Array:
        if grid and grid.choices:
            return np.full(len(bins), 1 / grid.choices)
        range_width = category_count + 2
        overlap = np.diff(np.clip(bins, 0, range_width))[:, 0]
        min_overlap = _OUTLIER_DENSITY_RATIO * np.fmin(np.diff(bins)[:, 0], 1)
        return np.asarray(np.fmax(overlap, min_overlap) / range_width)

    def build_functions(
        self, learner: Learner, sizes: Sizes, grid: Grid | None
    ) -> ResponseFunctions:
        predict_response = _build_moment_function(learner, sizes)
        category_count, choice_count = sizes.category_count, grid.choices if grid else 0
        round_response = grid.build_rounding_function() if grid else _keep_response
        choices = np.array(grid.values[0] if grid else [0.0])

        @inlined
        def sample(
            state: Fields,
            p: Fields,
            scratch: Fields,
            target: Lanes,
            stimulus: Rows,
            noise: Lanes,
            uniform: Lanes,
        ) -> Lanes:
            mean, sd = predict_response(state, p, target)
            response = mean + sd * noise
            if not reduce_all(p.lapse == 0):
                quantile = uniform / p.lapse  # uniform on [0, 1), given a lapse
                if choice_count:
                    guess = gather(choices, quantile * choice_count)
                else:
                    guess = quantile * category_count
                response = where(quantile < 1, guess, response)
            # In place of a stimulus, a production trial holds its row of the grid.
            return round_response(response, stimulus[0])

        @inlined
        def compute_probability(
            state: Fields,
            p: Fields,
            scratch: Fields,
            target: Lanes,
            stimulus: Rows,
            low: float,
            high: float,
        ) -> Lanes:
            mean, sd = predict_response(state, p, target)
            mean = to_float64(mean)  # float32 cannot resolve a narrow bin
            sd = maximum(sd, 1e-18)  # avoids 0 / 0 for a mean on the edge of a bin
            z_low, z_high = (low - mean) / sd, (high - mean) / sd
            # Reflection into the lower tail avoids cancellation.
            sign: Lanes = 1 - only(z_low > 0, 0 * sd + 2)
            difference: Lanes = normal_cdf(sign * z_high) - normal_cdf(sign * z_low)
            return abs(difference)

        @inlined
        def derive_label(target: Lanes, response: Lanes, shown: Mask) -> tuple[Lanes, Mask]:
            category = clip(floor(response), 0, category_count - 1)
            return where(shown, target, category), category == target

        return ResponseFunctions(
            scratch={},
            sample=sample,
            compute_probability=compute_probability,
            compute_log_probability=_mix_lapses,
            derive_label=derive_label,
            derive_coordinate=_derive_coordinate,
        )

    def build_predictor(self, learner: Learner, sizes: Sizes) -> Predictor:
        """Predict the mean and the SD of a response given no lapse, before any rounding."""
        predict_response = _build_moment_function(learner, sizes)

        @inlined
        def write_prediction(
            state: Fields, p: Fields, scratch: Fields, target: Lanes, stimulus: Rows, out: Array
        ) -> None:
            mean, sd = predict_response(state, p, target)
            out[0], out[1] = reduce_max(mean), reduce_max(sd)

        return Predictor(2, write_prediction)


def _build_moment_function(
    learner: Learner, sizes: Sizes
) -> Callable[[Fields, Fields, Lanes], tuple[Lanes, Lanes]]:
    predict_prototype: Any = learner.predict_prototype

    @inlined
    def predict_response(state: Fields, p: Fields, target: Lanes) -> tuple[Lanes, Lanes]:
        mean, variance = predict_prototype(state, p, sizes, target)
        return mean, sqrt(variance + p.motor_sd * p.motor_sd)

    return predict_response


@inlined
def _keep_response(response: Lanes, sets: Lanes) -> Lanes:
    return response


@inlined
def _derive_coordinate(coordinate: Lanes, response: Lanes, shown: Mask) -> Lanes:
    return where(shown, coordinate, response)


@inlined
def _mix_lapses(p: Fields, probability: Lanes, lapse_probability: float) -> Lanes:
    return log((1 - p.lapse) * probability + p.lapse * lapse_probability)
