"""Optuna's CMA-ES over NumPy, a generation at a time, with independent starts on every core."""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

import numpy as np
import optuna
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from benchmarks.peers.design import draw_inputs
from benchmarks.peers.numpy_peer import BatchSimulator
from benchmarks.peers.objective import MODEL, SPACE, compute_loss
from benchmarks.peers.trace import Evaluation, SearchSettings, SearchTrace

POPULATION_SIZE = 32
GENERATION_COUNT = 64
# With fewer lanes NumPy's call overhead dominates; with more the arrays exceed the CPU cache.
MAX_LANE_COUNT = 8192


def run_search(settings: SearchSettings) -> SearchTrace:
    """Search until the timeout, after which each worker finishes its current generation."""
    context, worker_count = multiprocessing.get_context("spawn"), settings.worker_count
    with context.Manager() as manager, ProcessPoolExecutor(worker_count, context) as pool:
        barrier = manager.Barrier(worker_count)
        futures = [
            pool.submit(_run_worker, settings, index, barrier) for index in range(worker_count)
        ]
        evaluations = [evaluation for future in futures for evaluation in future.result()]
    evaluations.sort(key=lambda evaluation: evaluation.seconds)
    return SearchTrace(evaluations, evaluations[-1].seconds)


def _run_worker(settings: SearchSettings, worker_index: int, barrier: Barrier) -> list[Evaluation]:
    threadpool_limits(1)  # every core already has a process
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Warm up: Optuna's lazy imports take seconds, and happen after the first generation.
    list(itertools.islice(_iter_generations(16, settings.seed, worker_index), 3))
    barrier.wait(timeout=120)

    start_time = time.perf_counter()
    evaluations: list[Evaluation] = []
    for start in itertools.count(worker_index, settings.worker_count):
        for generation in _iter_generations(settings.replication_count, settings.seed, start):
            elapsed = time.perf_counter() - start_time
            evaluations += [Evaluation(elapsed, start, *candidate) for candidate in generation]
            if elapsed >= settings.timeout_seconds:
                return evaluations
    raise AssertionError("unreachable: itertools.count is infinite")


def _iter_generations(
    replication_count: int, seed: int, start: int
) -> Iterator[list[tuple[dict[str, float], float]]]:
    """Run one start, and yield each generation's candidates with their losses."""
    batch_size = max(
        size
        for size in range(1, POPULATION_SIZE + 1)
        if POPULATION_SIZE % size == 0 and (size == 1 or size * replication_count <= MAX_LANE_COUNT)
    )
    simulate_batch = BatchSimulator(
        MODEL, *draw_inputs(replication_count, [seed, start]), candidate_count=batch_size
    )
    sampler_seed = int(np.random.SeedSequence([seed, start]).generate_state(1)[0])
    study = optuna.create_study(
        sampler=optuna.samplers.CmaEsSampler(popsize=POPULATION_SIZE, seed=sampler_seed)
    )
    for _ in range(GENERATION_COUNT):
        trials = [study.ask(SPACE) for _ in range(POPULATION_SIZE)]
        candidates = [trial.params for trial in trials]
        losses = [
            compute_loss(statistics)
            for offset in range(0, POPULATION_SIZE, batch_size)
            for statistics in simulate_batch(candidates[offset : offset + batch_size])
        ]
        for trial, loss in zip(trials, losses, strict=True):
            study.tell(trial, loss)
        yield list(zip(candidates, losses, strict=True))
