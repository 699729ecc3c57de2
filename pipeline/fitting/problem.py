"""One fit, with all that a worker needs to score its candidates."""

import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.study import Search, Study
from catfit.fitting.streams import Stream
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Estimator, Replications
from catfit.paradigms.base import BoundModel
from catfit.search.objective import Evaluation, Objective
from catfit.search.space import Space


class Loss(ABC):
    """What a search minimises, and the estimator whose statistics it is computed from.

    Attributes:
        needs_controls: Whether the loss reads a control statistic.
        promising_value: Candidates with at most this loss are kept as finalists for diversity.
    """

    needs_controls = False
    promising_value = -math.inf

    @abstractmethod
    def build_estimator(self, model: BoundModel) -> Estimator:
        """Return the estimator of the statistics that `compute` reads."""

    @abstractmethod
    def compute(self, statistics: Mapping[str, Array]) -> Array:
        """Return the loss, of shape (candidates,), from statistics of that shape."""

    def compute_finalist_columns(self, evaluation: Evaluation) -> Columns:
        """Return further columns of the `finalists` table."""
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem[L: Loss]:
    """A model, a loss and a budget. Derive variants with `dataclasses.replace`.

    Attributes:
        space: The free parameters. A candidate is a row of their values.
        fixed: Values of other parameters and options. The rest keep their defaults.
        fit_id: Its index among the problems of a run.
        participant: The label of its sequence or cell, or "all".
        sequence_indices: The dataset's indices of the sequences in `model.trials`.
        key: Shared only by pickled copies, so that a worker builds each estimator once.
    """

    model: BoundModel
    loss: L
    space: Space
    fixed: Mapping[str, float | str]
    budget: Search
    seed: int
    fit_id: int = 0
    participant: str = "all"
    sequence_indices: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    data_set: str = "targets"
    key: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def objective(self) -> Objective:
        """The objective function, cached for the most recent problems."""
        return _build_objective(self)

    def select_sequences(self, indices: NDArray[np.intp], fit_id: int, label: str) -> Problem[L]:
        """Return the problem of fitting only the sequences at `indices` of `model.trials`."""
        return replace(
            self,
            model=self.model.select_participants(indices),
            fit_id=fit_id,
            participant=label,
            sequence_indices=self.sequence_indices[indices],
        )

    def evaluate(
        self, candidates: Array, replications: Replications, with_standard_errors: bool = False
    ) -> Evaluation:
        """Evaluate candidates of shape (count, free parameters). See `Objective.evaluate`."""
        with self.model.code.translate_errors():
            return self.objective.evaluate(candidates, replications, with_standard_errors)

    def create_replications(self, count: int, stream: Stream, *key: int) -> Replications:
        """Return `count` replications from the part of `stream` that `key` names."""
        return Replications(count, self.seed, (stream, *key))

    def create_finalist_replications(self) -> Replications:
        """Return the replications on which the finalists of all starts are ranked."""
        return self.create_replications(self.budget.finalist_replications, Stream.FINALISTS)

    def create_report_replications(self) -> Replications:
        """Return the replications from which a best fit's statistics are reported."""
        return self.create_replications(self.budget.report_replications, Stream.REPORT)

    def get_parameter_columns(self, candidates: Array) -> dict[str, Array]:
        """Return every parameter's values, fixed ones included, by name."""
        values = self.objective.expand_candidates(candidates).T
        return dict(zip(self.model.spec.parameter_names, values, strict=False))


@lru_cache(maxsize=2)
def _build_objective(problem: Problem[Any]) -> Objective:
    model, loss = problem.model, problem.loss
    estimator = loss.build_estimator(model)
    return Objective(model.spec, estimator, loss, problem.space.names, problem.fixed)


def build_space(study: Study, names: Iterable[str] | None = None) -> Space:
    """Return the space of a resolved study's free parameters, or of those with these `names`."""
    return Space({name: study.ranges[name] for name in names or study.ranges}, study.range_scales)
