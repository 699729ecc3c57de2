"""The evaluation of candidates against a loss."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array, Estimator, Replications, concatenate_by_name
from catfit.models.core.parameters import ModelSpec


class LossFunction(Protocol):
    """Reduces statistics to a loss. `needs_controls` says whether it reads a control statistic."""

    @property
    def needs_controls(self) -> bool: ...

    def compute(self, statistics: Mapping[str, Array]) -> Array:
        """Return the loss, of shape (candidates,), from statistics of that shape."""


class Evaluation(NamedTuple):
    """The results for a batch of candidates, which index axis 0 of every array.

    Attributes:
        loss: Infinite unless `status` is "ok".
        divergence_counts: The number of diverged replications.
        statistics: The estimates, by name.
        standard_errors: Their standard errors, by name, if they were requested.
    """

    loss: Array
    divergence_counts: NDArray[np.int64]
    statistics: dict[str, Array]
    standard_errors: dict[str, Array]

    @property
    def status(self) -> NDArray[np.str_]:
        """For each candidate, "ok", "runaway" (diverged) or "undefined" (no finite loss)."""
        return np.select(
            [self.divergence_counts > 0, np.isinf(self.loss)], ["runaway", "undefined"], "ok"
        )

    def select_candidates(self, indices: NDArray[np.intp] | slice) -> Evaluation:
        """Return the results of the candidates at `indices`."""
        return Evaluation(
            self.loss[indices],
            self.divergence_counts[indices],
            {name: values[indices] for name, values in self.statistics.items()},
            {name: values[indices] for name, values in self.standard_errors.items()},
        )

    @staticmethod
    def concatenate(batches: Sequence[Evaluation]) -> Evaluation:
        """Concatenate one or more batches along axis 0."""
        if len(batches) == 1:
            return batches[0]
        return Evaluation(
            np.concatenate([batch.loss for batch in batches]),
            np.concatenate([batch.divergence_counts for batch in batches]),
            concatenate_by_name([batch.statistics for batch in batches]),
            concatenate_by_name([batch.standard_errors for batch in batches]),
        )


class Objective:
    """The loss as a function of a model's free parameters.

    Args:
        model: Defines the order and the defaults of the parameters.
        estimator: Computes statistics from parameter values.
        loss: Computes the loss from those statistics.
        free_names: The names of the free parameters, in the order of a candidate's columns.
        fixed_values: The values of fixed parameters and options, by name.
    """

    def __init__(
        self,
        model: ModelSpec,
        estimator: Estimator,
        loss: LossFunction,
        free_names: Sequence[str],
        fixed_values: Mapping[str, float | str],
    ) -> None:
        self.estimator = estimator
        self._loss = loss
        self._template_row = model.build_candidate(fixed_values)
        self._free_indices = [model.parameter_names.index(name) for name in free_names]

    def expand_candidates(self, candidates: Array) -> Array:
        """Expand (candidates, free parameters) to (candidates, all parameters and options)."""
        rows = np.tile(self._template_row, (len(candidates), 1))
        rows[:, self._free_indices] = candidates
        return rows

    def evaluate(
        self, candidates: Array, replications: Replications, with_standard_errors: bool = False
    ) -> Evaluation:
        """Estimate the statistics and the loss of each candidate.

        Args:
            candidates: Shape (candidates, free parameters).
            replications: The replication count and random stream, shared by all candidates.
            with_standard_errors: Also compute standard errors, and all control statistics.
        """
        with_controls = with_standard_errors or self._loss.needs_controls
        statistics, errors, divergence_counts = self.estimator.estimate_statistics(
            self.expand_candidates(candidates), replications, with_standard_errors, with_controls
        )
        with np.errstate(over="ignore"):
            loss = self._loss.compute(statistics)
        loss[np.isnan(loss) | (divergence_counts > 0)] = np.inf
        return Evaluation(loss, divergence_counts, statistics, errors)
