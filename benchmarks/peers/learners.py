"""The four learners and one production trial, for either array library.

Lanes are the last axis. Positions are relative to the centre, the prototypes' initial value.
Augmented assignment works in place under NumPy and rebinds under JAX.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np

from benchmarks.peers.design import CATEGORY_COUNT, CENTER, LABEL_COUNT, Array

type State = tuple[Array, ...]

_LABELS = np.arange(LABEL_COUNT)
_H = np.stack([_LABELS + 1, LABEL_COUNT - _LABELS, np.ones(LABEL_COUNT)], axis=1)
_GRAM = (_H @ _H.T).astype(np.float32)
# h Σ hᵀ is linear in Σ's six free entries: the three variances, then 12, 13 and 23.
_QUADRATIC = np.hstack([_H**2, 2 * _H[:, [0, 0, 1]] * _H[:, [1, 2, 2]]]).astype(np.float32)
_ADJACENCY = (abs(_LABELS[:, None] - _LABELS) == 1) & (_LABELS >= 1) & (_LABELS <= CATEGORY_COUNT)
_NEGATIVE_ADJACENCY = -_ADJACENCY.astype(np.float32)
# The lower edge of each label's range, which also identifies the label in the simulators.
_EDGES = (_LABELS - CENTER).astype(np.float32)[:, None]


class Backend(Protocol):
    """The operations on (rows, lanes) arrays whose fastest form depends on the library."""

    @property
    def xp(self) -> Any:
        """The array library."""

    def compute_indices(self, edge: Array) -> Array:
        """Return the indices with which `gather` and `scatter` address each lane's label."""

    def gather(self, rows: Array, indices: Array) -> Array: ...
    def scatter(self, rows: Array, indices: Array, values: Array) -> Array: ...
    def multiply_matrix(self, matrix: Array, rows: Array) -> Array: ...
    def reduce_rows(self, operation: Any, rows: Array) -> Array: ...
    def stack_rows(self, rows: list[Array]) -> Array: ...
    def clip_below(self, values: Array, bound: float) -> Array: ...


class Learner(ABC):
    """A model with its parameters: scalars, or one value for each lane."""

    precision: ClassVar[type[np.floating]] = np.float32

    def __init__(self, backend: Backend, parameters: dict[str, Array]) -> None:
        self.backend, self.xp, self.parameters = backend, backend.xp, parameters

    @abstractmethod
    def initialize_state(self, lane_count: int) -> State: ...

    def predict(self, state: State, edge: Array, indices: Array) -> tuple[Array, Array]:
        """Return the target's prototype and its variance."""
        return self.backend.gather(state[0], indices), self.backend.gather(state[1], indices)

    @abstractmethod
    def update(
        self, state: State, exemplar: Array, edge: Array, indices: Array, is_practice: bool
    ) -> tuple[State, Array, Array]:
        """Return the new state, then the pull and summed push, valid only on correct trials."""

    @abstractmethod
    def compute_max_distance(self, state: State) -> Array:
        """Return the maximum distance of a prototype from the centre."""

    def run_production_trial(
        self, state: State, max_distance: Array, edge: Array, indices: Array, noise: Array
    ) -> tuple[State, Array, tuple[Array, ...]]:
        """Return the new state, the updated `max_distance` and (response, correct, pull, push)."""
        xp = self.xp
        mean, variance = self.predict(state, edge, indices)
        response = xp.sqrt(variance)
        response *= noise
        response += mean
        response_edge = xp.floor(response).clip(-CENTER, CENTER - 1)
        state, pull, push = self.update(state, response, response_edge, indices, is_practice=False)
        return (
            state,
            self.update_max_distance(max_distance, state),
            (response, response_edge == edge, pull, push),
        )

    def run_practice_trial(
        self, state: State, max_distance: Array, edge: Array, indices: Array, stimulus: Array
    ) -> tuple[State, Array]:
        state = self.update(state, stimulus, edge, indices, is_practice=True)[0]
        return state, self.update_max_distance(max_distance, state)

    def update_max_distance(self, max_distance: Array, state: State) -> Array:
        return self.xp.maximum(max_distance, self.compute_max_distance(state))

    def _create_full(self, shape: int | tuple[int, ...], value: Array = 0.0) -> Array:
        return self.xp.full(shape, value, self.precision)


class _Mlga(Learner):
    """The state begins with the prototypes and their variances; ψ is not stored."""

    def _compute_gradients(
        self, state: State, exemplar: Array, edge: Array
    ) -> tuple[Array, Array, Array]:
        """Return the distances, and the gradients of log p in the mean and (doubled) variance."""
        xp, backend = self.xp, self.backend
        distance = exemplar - state[0]
        precision = 1 / (state[1] + self.parameters["v_c"])
        scaled_distance = distance * precision
        squared_distance = distance * scaled_distance
        exponent = backend.reduce_rows(xp.minimum, squared_distance) - squared_distance
        exponent *= 0.5
        likelihood = xp.exp(exponent)
        likelihood *= xp.sqrt(precision)
        likelihood *= -1 / backend.reduce_rows(xp.add, likelihood)
        weight = likelihood
        weight += edge == _EDGES
        scaled_distance *= weight
        squared_distance -= 1
        squared_distance *= precision
        squared_distance *= weight
        return distance, scaled_distance, squared_distance

    def _compute_pull_and_push(
        self, mean_step: Array, distance: Array, indices: Array
    ) -> tuple[Array, Array]:
        signed_step = self.xp.sign(distance)
        signed_step *= mean_step
        return self.backend.gather(signed_step, indices), self.backend.gather(
            self.backend.multiply_matrix(_NEGATIVE_ADJACENCY, signed_step), indices
        )


class MlgaLocal(_Mlga):
    def initialize_state(self, lane_count: int) -> State:
        return self._create_full((LABEL_COUNT, lane_count)), self._create_full(
            (LABEL_COUNT, lane_count), self.parameters["sigma0"]
        )

    def update(
        self, state: State, exemplar: Array, edge: Array, indices: Array, is_practice: bool
    ) -> tuple[State, Array, Array]:
        mean, variance = state
        distance, mean_step, variance_step = self._compute_gradients(state, exemplar, edge)
        mean_step *= self.parameters["eps_practice" if is_practice else "eps_psi"]
        variance_step *= self.parameters["eps_sigma_diag"] / 2
        mean += mean_step
        variance += variance_step
        return (mean, self.backend.clip_below(variance, 0)), *self._compute_pull_and_push(
            mean_step, distance, indices
        )

    def compute_max_distance(self, state: State) -> Array:
        return self.backend.reduce_rows(self.xp.maximum, abs(state[0]))


class MlgaDistrib(_Mlga):
    def initialize_state(self, lane_count: int) -> State:
        zero, sigma0 = (
            self._create_full(lane_count),
            self._create_full(lane_count, self.parameters["sigma0"]),
        )
        sigma = self.backend.stack_rows([sigma0] * 3 + [zero] * 3)
        rates = [self.parameters["eps_sigma_diag"]] * 3 + [self.parameters["eps_sigma_off"]] * 3
        self._rates = self.backend.stack_rows([zero + rate / 2 for rate in rates])
        return (
            self._create_full((LABEL_COUNT, lane_count)),
            self.backend.multiply_matrix(_QUADRATIC, sigma),
            sigma,
        )

    def update(
        self, state: State, exemplar: Array, edge: Array, indices: Array, is_practice: bool
    ) -> tuple[State, Array, Array]:
        backend = self.backend
        mean, _, sigma = state
        distance, mean_gradient, variance_gradient = self._compute_gradients(state, exemplar, edge)
        mean_step = backend.multiply_matrix(_GRAM, mean_gradient)
        mean_step *= self.parameters["eps_practice" if is_practice else "eps_psi"]
        mean += mean_step
        variance_step = backend.multiply_matrix(_QUADRATIC.T, variance_gradient)
        variance_step *= self._rates
        sigma += variance_step
        sigma = self._constrain_covariance(sigma)
        variance = backend.clip_below(backend.multiply_matrix(_QUADRATIC, sigma), 0)
        return (mean, variance, sigma), *self._compute_pull_and_push(mean_step, distance, indices)

    def _constrain_covariance(self, sigma: Array) -> Array:
        """Keep Σ positive semidefinite. The determinant's bound on σ12 is the tightest."""
        xp, clip_below = self.xp, self.backend.clip_below
        s11, s22, s33 = clip_below(sigma[:3], 0)

        def clip_magnitude(value: Array, bound: Array) -> Array:
            return xp.minimum(xp.maximum(value, -bound), bound)

        s13, s23 = (
            clip_magnitude(sigma[4], xp.sqrt(s11 * s33)),
            clip_magnitude(sigma[5], xp.sqrt(s22 * s33)),
        )
        # Where σ33 is 0 so are σ13 and σ23, and any finite inverse gives the same result.
        inverse = 1 / clip_below(s33, 1e-30)
        ratio = s13 * inverse
        center = ratio * s23
        squared_radius = clip_below(s11 - ratio * s13, 0) * clip_below(s22 - s23 * inverse * s23, 0)
        s12 = center + clip_magnitude(sigma[3] - center, xp.sqrt(squared_radius))
        return self.backend.stack_rows([s11, s22, s33, s12, s13, s23])

    def compute_max_distance(self, state: State) -> Array:
        # The prototypes are equally spaced, so the maximum is at the first or the last.
        return self.xp.maximum(abs(state[0][0]), abs(state[0][-1]))


class KfuLocal(Learner):
    def initialize_state(self, lane_count: int) -> State:
        return self._create_full((LABEL_COUNT, lane_count)), self._create_full(
            (LABEL_COUNT, lane_count), self.parameters["sigma0"]
        )

    def update(
        self, state: State, exemplar: Array, edge: Array, indices: Array, is_practice: bool
    ) -> tuple[State, Array, Array]:
        backend, label = self.backend, self.backend.compute_indices(edge)
        mean, variance = self.predict(state, edge, label)
        gain = variance / (variance + self.parameters["v_c"])
        mean_step = gain * (exemplar - mean)
        state = (
            backend.scatter(state[0], label, mean + mean_step),
            backend.scatter(state[1], label, gain * self.parameters["v_c"]),
        )
        return state, abs(mean_step), 0.0

    def compute_max_distance(self, state: State) -> Array:
        return 0.0

    def update_max_distance(self, max_distance: Array, state: State) -> Array:
        # A prototype is a weighted mean of exemplars, so it diverges only if a response does.
        return max_distance


class KfuDistrib(Learner):
    """The state holds only what is observable: the level and slope of the line of prototypes."""

    precision = np.float64

    def initialize_state(self, lane_count: int) -> State:
        sigma0 = self.parameters["sigma0"]
        level_variance = (2 * ((LABEL_COUNT + 1) / 2) ** 2 + 1) * sigma0
        return tuple(
            self._create_full(lane_count, x) for x in (0.0, 0.0, level_variance, 0.0, 2 * sigma0)
        )

    def predict(self, state: State, edge: Array, indices: Array) -> tuple[Array, Array]:
        level, slope, var_level, cov_level_slope, var_slope = state
        x = edge + 0.5
        return level + x * slope, self.backend.clip_below(
            var_level + x * (cov_level_slope + cov_level_slope + x * var_slope), 0
        )

    def update(
        self, state: State, exemplar: Array, edge: Array, indices: Array, is_practice: bool
    ) -> tuple[State, Array, Array]:
        xp = self.xp
        level, slope, var_level, cov_level_slope, var_slope = state
        x = edge + 0.5
        level_covariance, slope_covariance = (
            var_level + x * cov_level_slope,
            cov_level_slope + x * var_slope,
        )
        variance = level_covariance + x * slope_covariance
        inverse = 1 / (variance + self.parameters["v_c"])
        level_gain, slope_gain = level_covariance * inverse, slope_covariance * inverse
        distance = exemplar - (level + x * slope)
        slope_step = slope_gain * distance
        mean_step = variance * inverse * distance
        lower_push = (slope_step - mean_step) * xp.sign(distance + slope) * (x > 2 - CENTER)
        upper_push = (slope_step + mean_step) * xp.sign(distance - slope) * (x < CENTER - 2)
        level += level_gain * distance
        slope += slope_step
        var_level -= level_gain * level_covariance
        cov_level_slope -= level_gain * slope_covariance
        var_slope -= slope_gain * slope_covariance
        return (
            (level, slope, var_level, cov_level_slope, var_slope),
            abs(mean_step),
            lower_push - upper_push,
        )

    def compute_max_distance(self, state: State) -> Array:
        return abs(state[0]) + (CENTER - 0.5) * abs(state[1])


LEARNERS: dict[str, type[Learner]] = {
    "mlga-distrib": MlgaDistrib,
    "mlga-local": MlgaLocal,
    "kfu-distrib": KfuDistrib,
    "kfu-local": KfuLocal,
}
