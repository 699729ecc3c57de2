"""Nanoseconds a simulated trial, against NumPy and JAX.

Every implementation gets the same pre-drawn random numbers, and must give the same statistics.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.peers import jax_peer, numpy_peer
from benchmarks.support import REPOSITORY_ROOT, measure_min_seconds, print_header, print_row
from catfit.config.study import Design
from catfit.models.core.chunks import iter_chunks
from catfit.models.core.estimates import Estimates, Replications
from catfit.models.core.ordered_learner import Model
from catfit.models.core.simulator import Simulator
from catfit.models.registry import LEARNERS, PAPER_MODELS
from catfit.models.responses.tasks import PRODUCTION
from catfit.plugins.loader import SourcePlugin

DESIGN = Design().build_block_design()
REPLICATION_COUNTS = (256, 1024, 4096)  # each implementation's fastest is reported
ROUND_COUNT = 15
STATISTIC_TOLERANCE = 0.01
PEERS = {"NumPy": numpy_peer.build_simulator, "JAX": jax_peer.build_simulator}
PLUGIN_REFERENCE = f"{REPOSITORY_ROOT}/examples/own/delta_rule.py:DeltaRule"
PLUGIN_REPLICATION_COUNT = 1024


def build_catfit_simulation(model: Model, replications: Replications) -> Callable[[], Estimates]:
    """Return a function that simulates the default parameters, as a search does."""
    return partial(
        Simulator(model, PRODUCTION, DESIGN).estimate_statistics,
        model.build_candidate({})[None],
        replications,
        with_standard_errors=False,
        with_controls=False,
    )


def build_simulations(model: Model, replications: Replications) -> dict[str, Callable[[], object]]:
    """Return catfit's simulation and the peers', after asserting that their statistics agree."""
    schedules = [chunk.schedule for chunk in iter_chunks(DESIGN, PRODUCTION.response, replications)]
    target, stimulus, noise = (
        np.concatenate([pack for schedule in schedules for pack in getattr(schedule, name)], -1)
        for name in ("target", "stimulus", "noise")
    )
    inputs = target.astype(int), stimulus[: DESIGN.practice_trial_count, 0], noise
    parameters = {
        parameter.name: parameter.default for parameter in model.parameters if parameter.searched
    }
    simulate_with_catfit = build_catfit_simulation(model, replications)
    expected = simulate_with_catfit()
    simulations: dict[str, Callable[[], object]] = {"catfit": simulate_with_catfit}
    for peer, build_simulator in PEERS.items():
        simulate = build_simulator(model.name, *inputs)
        statistics = simulate(parameters)
        assert statistics.pop("divergence_count") == expected.divergence_counts[0], peer
        for name, value in statistics.items():
            assert abs(value - expected.values[name][0]) < STATISTIC_TOLERANCE, (peer, name)
        simulations[peer] = partial(simulate, parameters)
    return simulations


def measure_nanoseconds(
    simulations: dict[str, Callable[[], object]], replication_count: int
) -> list[float]:
    """Return each simulation's minimum time for a trial."""
    trial_count = replication_count * DESIGN.trial_count
    min_seconds = measure_min_seconds(simulations, ROUND_COUNT)
    return [seconds * 1e9 / trial_count for seconds in min_seconds.values()]


def main(arguments: argparse.Namespace) -> None:
    print_header("model", "catfit, ns a trial", "NumPy", "JAX", "× NumPy", "× the faster")
    for name in PAPER_MODELS:
        model = PRODUCTION.add_task_parameters(LEARNERS[name], DESIGN.category_count)
        timings = [
            measure_nanoseconds(build_simulations(model, Replications(count, seed=0)), count)
            for count in REPLICATION_COUNTS
        ]
        catfit_ns, numpy_ns, jax_ns = np.min(timings, axis=0)
        ratios = numpy_ns / catfit_ns, min(numpy_ns, jax_ns) / catfit_ns
        values = catfit_ns, numpy_ns, jax_ns, *ratios
        print_row(f"`{name}`", *(f"{value:.1f}" for value in values))

    plugin = SourcePlugin.read(PLUGIN_REFERENCE).load()
    model = PRODUCTION.add_task_parameters(plugin, DESIGN.category_count)
    simulate = build_catfit_simulation(model, Replications(PLUGIN_REPLICATION_COUNT, seed=0))
    (plugin_ns,) = measure_nanoseconds({"catfit": simulate}, PLUGIN_REPLICATION_COUNT)
    print(f"\nThe tutorial's plug-in takes {plugin_ns:.1f} ns a trial.")
