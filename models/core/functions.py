"""A model that is a plain NumPy function: (parameters, rng, replications) → statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from catfit.errors import InputError
from catfit.models.core.estimates import (
    Array,
    Estimates,
    Replications,
    concatenate_by_name,
    to_float_array,
)
from catfit.models.core.parameters import ModelSpec

# Each statistic is one pooled number, or an array with a number for each replication.
type ModelFunction = Callable[[dict[str, Any], np.random.Generator, int], Mapping[str, ArrayLike]]

MIN_BATCH_SIZE = 32
_BATCH_COUNT = 16


@dataclass(frozen=True)
class FunctionSimulator:
    """An `Estimator` that calls `function` with an identically seeded generator for each candidate.

    An infinite statistic counts as a divergence, and NaN excludes the replication from the mean.
    A malformed result raises `InputError`.
    """

    model: ModelSpec
    function: ModelFunction
    cost_ns: float = 20_000  # for one replication
    _statistic_names: set[str] = field(default_factory=set, init=False, compare=False)

    def estimate_cost(self, replication_count: int) -> float:
        return self.cost_ns * replication_count

    def estimate_statistics(
        self,
        candidates: Array,
        replications: Replications,
        with_standard_errors: bool = True,
        with_controls: bool = True,
    ) -> Estimates:
        values, errors, divergence_counts = [], [], []
        for candidate in candidates:
            samples = self._draw_samples(
                candidate, replications.create_generator(), replications.count
            )
            values.append({name: _compute_mean(sample) for name, sample in samples.items()})
            errors.append(
                self._estimate_errors(candidate, replications, samples)
                if with_standard_errors
                else {}
            )
            divergence_counts.append(_count_divergences(samples))
        return Estimates(
            concatenate_by_name(values),
            concatenate_by_name(errors),
            np.array(divergence_counts, np.int64),
        )

    def estimate_by_replication(
        self, candidate: Array, replications: Replications
    ) -> dict[str, Array]:
        samples = self._draw_samples(candidate, replications.create_generator(), replications.count)
        return {name: sample for name, sample in samples.items() if sample.ndim}

    def _estimate_errors(
        self, candidate: Array, replications: Replications, samples: dict[str, Array]
    ) -> dict[str, Array]:
        errors = {name: _compute_standard_error(x) for name, x in samples.items() if x.ndim}
        if pooled_names := [name for name in samples if name not in errors]:
            # The variance of a pooled number is estimated from independent batches.
            replication_count = replications.count
            batch_size = max(
                min(replication_count, MIN_BATCH_SIZE), replication_count // _BATCH_COUNT
            )
            batches = [
                self._draw_samples(candidate, replications.create_generator(index), batch_size)
                for index in range(_BATCH_COUNT)
            ]
            factor = np.sqrt(batch_size * _BATCH_COUNT / replication_count)
            for name in pooled_names:
                values = np.array([batch[name] for batch in batches])
                errors[name] = factor * _compute_standard_error(values)
        return errors

    def _draw_samples(
        self, candidate: Array, rng: np.random.Generator, replication_count: int
    ) -> dict[str, Array]:
        model = self.model
        parameters: dict[str, Any] = dict(
            zip(model.parameter_names, candidate.tolist(), strict=False)
        )
        for option, index in zip(model.options, candidate[len(parameters) :], strict=True):
            parameters[option.name] = option.choices[int(index)]
        with np.errstate(all="ignore"):
            result = self.function(parameters, rng, replication_count)
        if not isinstance(result, Mapping) or not result:
            raise InputError(f"{model.name} must return a dictionary of statistics")
        try:
            samples = {str(name): to_float_array(value) for name, value in result.items()}
        except (TypeError, ValueError) as error:
            raise InputError(f"{model.name} must return numbers as statistics: {error}") from None
        if not self._statistic_names:
            self._statistic_names.update(samples)
        if inconsistent := self._statistic_names ^ samples.keys():
            raise InputError(
                f"{model.name} returns {min(inconsistent)} inconsistently; return it from every "
                "call, as NaN where it is undefined"
            )
        for name, sample in samples.items():
            if sample.shape not in ((), (replication_count,)):
                raise InputError(
                    f"{model.name} must return {name} as one number, or one for each of "
                    f"{replication_count} replications, not an array of shape {sample.shape}"
                )
        return samples


def _count_divergences(samples: dict[str, Array]) -> int:
    """Count the replications with an infinite statistic. A pooled infinity implies at least one."""
    is_infinite = [np.isinf(sample) for sample in samples.values() if sample.ndim]
    has_pooled_infinity = any(np.isinf(sample) for sample in samples.values() if not sample.ndim)
    return max(int(np.count_nonzero(np.any(is_infinite, axis=0))), int(has_pooled_infinity))


def _compute_mean(values: Array) -> Array:
    non_nan = values[~np.isnan(values)]
    return np.array([non_nan.mean() if non_nan.size and np.isfinite(non_nan).all() else np.nan])


def _compute_standard_error(values: Array) -> Array:
    non_nan = values[~np.isnan(values)]
    is_estimable = non_nan.size > 1 and np.isfinite(non_nan).all()
    return np.array([non_nan.std(ddof=1) / np.sqrt(non_nan.size) if is_estimable else np.nan])
