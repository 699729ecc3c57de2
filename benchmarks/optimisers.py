"""Time and candidates to the goal loss, for optimisers that all call catfit's simulator.

Each seed runs on one core. It restarts until a start's best candidate reaches the goal, both in the
search and on validation replications. The time excludes imports and validation. The candidates of
a start share their random numbers, with the default fit's number of replications.
"""

import argparse
import itertools
import logging
import math
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.support import GOAL_LOSS, compute_validation_loss, print_header, print_row
from catfit.config.reading import read_study
from catfit.execution.cluster import count_available_cores
from catfit.fitting.resolution import resolve_study
from catfit.fitting.streams import Stream
from catfit.models.core.estimates import Array
from catfit.search.history import History
from catfit.search.objective import Evaluation

FIRST_SEED = 100  # the search was tuned on lower seeds
WARM_UP_SECONDS = 1.0


class StopSearch(BaseException):
    """Ends a search. It does not subclass `Exception`, which the peers would catch.

    Attributes:
        seconds: The time to the goal; infinite after a timeout.
        candidate_count: The candidates evaluated until then; infinite after a timeout.
    """

    def __init__(self, seconds: float, candidate_count: float) -> None:
        self.seconds, self.candidate_count = seconds, candidate_count


class TimedObjective:
    """The default study's objective, which raises `StopSearch` at the goal or the timeout."""

    def __init__(self, seed: int, timeout_seconds: float) -> None:
        self.problem = resolve_study(read_study(seed=seed)).build_problem()
        self._candidate_count, self._timeout_seconds = 0, timeout_seconds
        self._min_loss_by_start: dict[int, float] = {}
        self._start_time = time.perf_counter()

    def evaluate_candidates(self, start: int, candidates: Array) -> Evaluation:
        """Evaluate candidates of shape (count, free parameters) on the replications of `start`."""
        problem = self.problem
        replications = problem.create_replications(
            problem.budget.replications, Stream.SEARCH, start
        )
        evaluation = problem.objective.evaluate(candidates, replications)
        self._candidate_count += len(candidates)
        if (elapsed := time.perf_counter() - self._start_time) > self._timeout_seconds:
            raise StopSearch(math.inf, math.inf)
        if (min_loss := evaluation.loss.min()) <= self._min_loss_by_start.get(start, GOAL_LOSS):
            self._min_loss_by_start[start] = min_loss
            best_candidate = candidates[evaluation.loss.argmin()]
            parameters = dict(zip(problem.space.names, best_candidate, strict=True))
            if compute_validation_loss(parameters) <= GOAL_LOSS:
                raise StopSearch(elapsed, self._candidate_count)
        self._start_time = time.perf_counter() - elapsed  # excludes the validation
        return evaluation

    def compute_log_loss(self, start: int, point: ArrayLike) -> float:
        """Return log(1 + loss) at a point of the unit cube: finite and smooth, for a surrogate."""
        candidates = self.problem.space.from_unit(np.asarray(point, float).reshape(1, -1))
        evaluation = self.evaluate_candidates(start, candidates)
        return math.log1p(min(evaluation.loss[0], 1e7) * (1 + evaluation.divergence_counts[0]))


def run_catfit_start(objective: TimedObjective, start: int) -> None:
    from catfit.search.optimizers.optuna_start import run_optuna_start

    def evaluate_batch(candidates: Array) -> list[Evaluation]:
        return [objective.evaluate_candidates(start, candidates)]

    problem = objective.problem
    seed = np.random.SeedSequence(problem.seed, spawn_key=(Stream.SAMPLER,))
    history = History.create_empty(problem.budget.candidates, problem.space)
    for _ in run_optuna_start("cmaes", problem.space, seed, start, history, evaluate_batch):
        pass


def run_pybads_start(objective: TimedObjective, start: int) -> None:
    from pybads import BADS  # type: ignore[import-untyped]

    rng = np.random.default_rng([objective.problem.seed, start])
    dimension_count = len(objective.problem.space.names)
    # As in catfit, even-numbered starts begin at the centre.
    initial_point = (
        rng.uniform(0.1, 0.9, dimension_count) if start % 2 else np.full(dimension_count, 0.5)
    )
    bounds = (np.full(dimension_count, bound) for bound in (0.0, 1.0, 0.1, 0.9))
    options = {
        "display": "off",
        "uncertainty_handling": False,
        "random_seed": int(rng.integers(2**31)),
    }
    BADS(
        lambda point: objective.compute_log_loss(start, point),
        initial_point,
        *bounds,
        options=options,
    ).optimize()


def run_pyabc_start(objective: TimedObjective, start: int) -> None:
    import pyabc  # type: ignore[import-untyped]

    logging.getLogger("ABC").setLevel(logging.ERROR)
    np.random.seed([objective.problem.seed, start])
    names = objective.problem.space.names
    sampler = pyabc.ABCSMC(
        lambda point: {"loss": objective.compute_log_loss(start, [point[name] for name in names])},
        pyabc.Distribution(**{name: pyabc.RV("uniform", 0, 1) for name in names}),
        lambda simulated, observed: simulated["loss"],
        population_size=100,
        eps=pyabc.QuantileEpsilon(alpha=0.3),
        sampler=pyabc.SingleCoreSampler(),
    )
    sampler.new("sqlite://", {"loss": 0}).stores_sum_stats = False
    sampler.run(min_acceptance_rate=0.01)


OPTIMIZERS = {"catfit": run_catfit_start, "PyBADS": run_pybads_start, "pyABC": run_pyabc_start}


def measure_time_to_goal(name: str, seed: int, timeout_seconds: float) -> tuple[float, float]:
    """Return the seconds and the candidates that an optimiser needs, after a warm-up."""
    for timeout in (WARM_UP_SECONDS, timeout_seconds):
        objective = TimedObjective(seed, timeout)
        try:
            for start in itertools.count():
                OPTIMIZERS[name](objective, start)
        except StopSearch as stop:
            result = stop.seconds, stop.candidate_count
    return result


def main(arguments: argparse.Namespace) -> None:
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    print_header(
        "search",
        f"seeds that reach loss ≤ {GOAL_LOSS}",
        "median seconds",
        "median candidates",
        "seconds by seed",
    )
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    with ProcessPoolExecutor(count_available_cores(), multiprocessing.get_context("spawn")) as pool:
        for name in OPTIMIZERS:
            futures = [
                pool.submit(measure_time_to_goal, name, seed, arguments.seconds) for seed in seeds
            ]
            durations, candidate_counts = zip(*(future.result() for future in futures), strict=True)
            print_row(
                name,
                f"{sum(map(math.isfinite, durations))} of {len(seeds)}",
                f"{statistics.median(durations):.1f}",
                f"{statistics.median(candidate_counts):,.0f}",
                ", ".join(f"{seconds:.1f}" for seconds in durations),
            )
