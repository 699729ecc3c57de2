"""Draws of a problem's parameters, from independent islands of sequential Monte Carlo."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import softmax

from catfit.execution.executor import Executor
from catfit.execution.jobs import TableJobs
from catfit.execution.run import Run
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.fitting.uncertainty.density import ISLAND_COUNT, DataDensity
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Replications, create_generator
from catfit.search.inference.smc import resample_systematic, sample_smc
from catfit.search.space import Space
from catfit.storage.arrow import split_by_fit, stack_columns
from catfit.storage.run_directory import RunDirectory

DRAWS_PER_ISLAND = 512
_PILOT_CANDIDATES = 64
_UNIDENTIFIED_WIDTH = 0.5  # of the range searched
MIN_DIAGNOSTIC_LEVEL = 0.9  # at a low level, even the prior's interval is narrow


class Posterior(NamedTuple):
    """A problem, with the density of its data."""

    problem: Problem[Any]
    density: DataDensity

    def create_replications(self, stream: Stream, *key: int) -> Replications:
        """Return enough replications that simulation adds little to the data's sampling error."""
        replication_count = max(self.problem.budget.replications, self.density.min_replications)
        return self.problem.create_replications(replication_count, stream, *key)

    def sample_island(self, island: int, draw_count: int = DRAWS_PER_ISLAND) -> Columns:
        """Return draws of the free parameters, with their `energy` and the `log_evidence`.

        If no candidate is possible, there is a single draw with a log evidence of minus infinity.
        """
        problem, space = self.problem, self.problem.space
        replications = self.create_replications(Stream.ISLANDS, problem.fit_id, island)
        rng = create_generator(problem.seed, Stream.MOVES, problem.fit_id, island)

        def compute_energy(points: Array) -> Array:
            evaluation = problem.evaluate(space.from_unit(points), replications)
            return self.density.compute_energy(evaluation)

        points, energy, log_evidence = sample_smc(compute_energy, len(space.names), rng)
        if not len(points):
            points, energy = np.zeros((1, len(space.names))), np.full(1, np.inf)
        indices = rng.permutation(len(points))[:draw_count]
        return {
            **dict(zip(space.names, space.from_unit(points[indices]).T, strict=True)),
            "energy": energy[indices],
            "log_evidence": np.full(len(indices), log_evidence),
        }

    def run_pilot(self) -> Posterior:
        """Return the posterior with the replications that a pilot island shows to be necessary."""
        problem, draws = self.problem, self.sample_island(ISLAND_COUNT)
        candidates = np.column_stack([draws[n][:_PILOT_CANDIDATES] for n in problem.space.names])
        replications = self.create_replications(Stream.PREDICTIONS)
        evaluation = problem.evaluate(candidates, replications, with_standard_errors=True)
        required_count = self.density.count_required_replications(evaluation, replications.count)
        budget = problem.budget.derive(replications=required_count)
        return self._replace(problem=replace(problem, budget=budget))


class Draws(NamedTuple):
    """The draws of one fit's islands, with each island weighted by its evidence.

    Attributes:
        candidates: Shape (draws, free parameters). The other arrays have shape (draws,).
    """

    candidates: Array
    weights: Array
    islands: NDArray[np.int64]
    energy: Array

    @classmethod
    def from_table(cls, rows: pa.Table, names: Sequence[str]) -> Self | None:
        """Return the draws in one fit's `rows`, or None if no island has any evidence."""
        rows = rows.filter(np.isfinite(rows["log_evidence"].to_numpy()))
        if not len(rows):
            return None
        islands = rows["start"].to_numpy()
        weights = softmax(rows["log_evidence"].to_numpy()) / np.bincount(islands)[islands]
        energy = rows["energy"].to_numpy()
        return cls(stack_columns(rows, names), weights / weights.sum(), islands, energy)

    def compute_intervals(self, level: float) -> Array:
        """Return the lower bounds, medians and upper bounds, of shape (3, free parameters)."""
        quantiles = get_interval_quantiles(level)
        return np.quantile(
            self.candidates, quantiles, 0, weights=self.weights, method="inverted_cdf"
        )

    def resample(self, count: int) -> Array:
        """Return `count` equally weighted candidates."""
        return self.candidates.take(resample_systematic(self.weights, count, 0.5), axis=0)

    def find_unidentified(self, space: Space, level: float) -> NDArray[np.bool_]:
        """Return whether each parameter's interval spans over half of its range."""
        quantiles = self.compute_intervals(max(level, MIN_DIAGNOSTIC_LEVEL))
        return np.asarray(np.ptp(space.to_unit(quantiles), axis=0) > _UNIDENTIFIED_WIDTH)


def sample_posteriors(
    posteriors: Mapping[int, Posterior], directory: RunDirectory, run: Run, executor: Executor
) -> dict[int, Draws]:
    """Complete the table `draws` in `directory`, and return the draws of the fits that have any.

    Both `posteriors` and the result are keyed by `fit_id`.
    """

    def build_job(fit_id: int, island: int) -> Callable[[], Columns]:
        return partial(posteriors[fit_id].sample_island, island)

    jobs = TableJobs(directory, "draws", list(posteriors), ISLAND_COUNT, build_job, "islands")
    run.run_jobs(jobs, executor)
    names = next(iter(posteriors.values())).problem.space.names
    return {
        fit_id: draws
        for fit_id, rows in split_by_fit(directory.read_table("draws"))
        if (draws := Draws.from_table(rows, names))
    }


def get_interval_quantiles(level: float) -> list[float]:
    """Return the quantiles of the lower bound, the median and the upper bound."""
    return [(1 - level) / 2, 0.5, (1 + level) / 2]
