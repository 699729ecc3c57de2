"""The evaluated candidates of one start, and the selection of its finalists."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.columns import Row
from catfit.models.core.estimates import Array
from catfit.search.objective import Evaluation
from catfit.search.space import Space

# Replaces an infinite loss, because optimizers do arithmetic on losses.
MAX_LOSS = 1e100

# Evaluates candidates of shape (candidates, parameters), in consecutive batches of any size.
type BatchEvaluator = Callable[[Array], Iterable[Evaluation]]


class EvaluatedBatch(NamedTuple):
    """Candidates of shape (candidates, parameters), with their numbers and their evaluation."""

    numbers: NDArray[np.intp]
    candidates: Array
    evaluation: Evaluation


class Generation(NamedTuple):
    """Consecutive candidate `numbers`, and those of them that are not evaluated yet."""

    first_number: int
    numbers: NDArray[np.intp]
    missing_numbers: NDArray[np.intp]


@dataclass(frozen=True)
class History:
    """The candidates of one start, indexed by candidate number.

    Attributes:
        candidates: Values of the free parameters, shape (candidates, parameters).
        loss: Shape (candidates,). NaN until the candidate is evaluated.
        divergence_counts: The number of diverged replications, shape (candidates,).
    """

    candidates: Array
    loss: Array
    divergence_counts: NDArray[np.int64]

    @staticmethod
    def create_empty(candidate_count: int, space: Space) -> History:
        """Create a history of `candidate_count` unevaluated candidates."""
        return History(
            np.zeros((candidate_count, len(space.names))),
            np.full(candidate_count, np.nan),
            np.zeros(candidate_count, np.int64),
        )

    def store_results(
        self,
        numbers: NDArray[np.intp],
        candidates: Array,
        loss: Array,
        divergence_counts: NDArray[np.int64],
    ) -> None:
        """Store the results of the candidates `numbers`, which index axis 0 of each array."""
        self.candidates[numbers], self.loss[numbers] = candidates, loss
        self.divergence_counts[numbers] = divergence_counts

    def iter_generations(self, generation_size: int) -> Iterator[Generation]:
        """Yield the generations in order. The last may be smaller than `generation_size`."""
        for first_number in range(0, len(self.loss), generation_size):
            numbers = np.arange(first_number, min(first_number + generation_size, len(self.loss)))
            yield Generation(first_number, numbers, numbers[np.isnan(self.loss[numbers])])

    def evaluate_candidates(
        self, numbers: NDArray[np.intp], candidates: Array, evaluate: BatchEvaluator
    ) -> Iterator[EvaluatedBatch]:
        """Evaluate `candidates`, store the results under `numbers`, and yield each batch."""
        end = 0
        for evaluation in evaluate(candidates) if len(numbers) else ():
            rows = slice(end, end := end + len(evaluation.loss))
            self.store_results(
                numbers[rows], candidates[rows], evaluation.loss, evaluation.divergence_counts
            )
            yield EvaluatedBatch(numbers[rows], candidates[rows], evaluation)

    def compute_penalized_loss(self, numbers: NDArray[np.intp]) -> Array:
        """Return a finite loss for samplers, in which diverged candidates rank last.

        The penalty grows with the number of diverged replications, which leads a sampler out of a
        divergent region.
        """
        return np.minimum(self.loss[numbers], MAX_LOSS) * (1 + self.divergence_counts[numbers])

    def select_finalists(self, space: Space, count: int, loss_threshold: float) -> NDArray[np.intp]:
        """Select the `count` best candidates, then up to `count` more by farthest-point sampling.

        The best candidates are close together, and alone would understate how unconstrained the
        parameters are. The additional ones have a loss of at most `loss_threshold`.

        Returns:
            Candidate numbers, in order of selection. None of them has an infinite loss.
        """
        finite_count = np.count_nonzero(np.isfinite(self.loss))
        selected = list(np.argsort(self.loss, kind="stable")[: min(count, finite_count)])
        eligible = np.flatnonzero(self.loss <= loss_threshold)
        points = space.to_unit(self.candidates)
        for _ in range(count if len(eligible) else 0):
            distances = np.linalg.norm(points[eligible, None] - points[selected], axis=-1)
            min_distances = distances.min(axis=1)
            if min_distances.max() > 0:
                selected.append(eligible[min_distances.argmax()])
        return np.array(selected, np.intp)


def find_improvement_indices(loss: Array) -> NDArray[np.intp]:
    """Return the indices at which the one-dimensional `loss` is lower than all earlier values."""
    return np.flatnonzero(loss < np.minimum.accumulate(np.append(np.inf, loss[:-1])))


def rank_finalists(rows: Iterable[Row]) -> list[Row]:
    """Return the rows of `finalists` that have a loss, lowest first. Ties keep their order."""
    return sorted((row for row in rows if row["status"] == "ok"), key=lambda row: row["loss"])
