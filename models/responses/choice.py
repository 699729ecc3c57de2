"""Classification: given a stimulus, the learner chooses its category."""

from collections.abc import Callable
from dataclasses import dataclass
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
    decay,
    log,
    maximum,
    multiply_add,
    only,
    reduce_max,
    zeros_like,
)
from catfit.models.kernels.likelihood import Predictor
from catfit.models.kernels.program import ResponseFunctions

RESPONSE_EXPONENT = Parameter(
    "response_exponent",
    "power of the posterior that responses are drawn from",
    1.0,
    0.1,
    30.0,
    searched=False,
    may_be_zero=False,
    scale="log",
)


@dataclass(frozen=True)
class ChoiceResponse(ResponseModel):
    """A label from 1 to N, drawn from the softmax of `response_exponent` times the log evidence.

    Each probability is at least exp(-50) times the maximum. A lapse is uniform on the labels.
    The learner learns from the stimulus under the target's label.

    Attributes:
        margin: The number of the learner's categories, at each end, that are never responses.
    """

    margin: int = 0

    parameters = (RESPONSE_EXPONENT, LAPSE)
    presents_stimuli = True

    def validate_learner(self, learner: Learner) -> None:
        if learner.compute_log_evidence is None:
            raise InputError(f"to classify, {learner.name} needs evidence or a parameter v_c")

    def draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
        """Return zeros: a choice uses only the uniform variate, and normal variates are slow."""
        return np.zeros(shape, np.float32)

    def compute_lapse_probabilities(
        self, bins: Array, category_count: int, grid: Grid | None
    ) -> Array:
        return np.full(len(bins), 1 / category_count)

    def build_functions(
        self, learner: Learner, sizes: Sizes, grid: Grid | None
    ) -> ResponseFunctions:
        fill_weights = self._build_weight_function(learner, sizes)
        first, stop = self.margin, sizes.category_count - self.margin
        label_count = stop - first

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
            factor = (1 - p.lapse) / fill_weights(state, p, scratch.weights, stimulus)
            cumulative = zeros_like(factor)
            response: Lanes = 0 * factor + 1  # the product propagates NaN
            for k in range(first, stop - 1):
                cumulative += scratch.weights[k] * factor + p.lapse * (1 / label_count)
                response += only(uniform >= cumulative, zeros_like(factor) + 1)
            return response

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
            total = fill_weights(state, p, scratch.weights, stimulus)
            # A simulated response is NaN after a divergence, and must not become an index.
            label = int(low) if low >= 1 else 1
            probability: Lanes = scratch.weights[first + label - 1] / total
            return probability

        @inlined
        def derive_label(target: Lanes, response: Lanes, shown: Mask) -> tuple[Lanes, Mask]:
            return target - (1 - first), response == target

        return ResponseFunctions(
            scratch={"weights": sizes.category_count},
            sample=sample,
            compute_probability=compute_probability,
            compute_log_probability=_mix_lapses,
            derive_label=derive_label,
            derive_coordinate=_keep_coordinate,
        )

    def build_predictor(self, learner: Learner, sizes: Sizes) -> Predictor:
        """Predict each label's probability, lapses included."""
        fill_weights = self._build_weight_function(learner, sizes)
        first, label_count = self.margin, sizes.category_count - 2 * self.margin

        @inlined
        def write_prediction(
            state: Fields, p: Fields, scratch: Fields, target: Lanes, stimulus: Rows, out: Array
        ) -> None:
            factor = (1 - p.lapse) / fill_weights(state, p, scratch.weights, stimulus)
            for k in range(label_count):
                out[k] = reduce_max(scratch.weights[first + k] * factor + p.lapse / label_count)

        return Predictor(label_count, write_prediction)

    def _build_weight_function(
        self, learner: Learner, sizes: Sizes
    ) -> Callable[[Fields, Fields, Rows, Rows], Lanes]:
        compute_log_evidence: Any = learner.compute_log_evidence
        first, stop = self.margin, sizes.category_count - self.margin

        @inlined
        def fill_weights(state: Fields, p: Fields, weights: Rows, stimulus: Rows) -> Lanes:
            """Set `weights` to the unnormalised probabilities, and return their sum."""
            compute_log_evidence(state, p, sizes, stimulus, weights)
            total = zeros_like(p.lapse)
            max_evidence = total - 3e38
            for k in range(first, stop):
                max_evidence = maximum(max_evidence, weights[k])
            for k in range(first, stop):
                weights[k] = decay(p.response_exponent * (max_evidence - weights[k]))
                total += weights[k]
            return total

        return fill_weights


@inlined
def _keep_coordinate(coordinate: Lanes, response: Lanes, shown: Mask) -> Lanes:
    return coordinate


@inlined
def _mix_lapses(p: Fields, probability: Lanes, lapse_probability: float) -> Lanes:
    return log(multiply_add(p.lapse, lapse_probability, (1 - p.lapse) * probability))
