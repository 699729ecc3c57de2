"""Small and large inputs on which nothing was tuned: the simulation, then every other command."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import catfit
from benchmarks.commands import measure_command
from benchmarks.support import enter_temporary_directory, measure_seconds, print_header, print_row
from catfit.execution.cluster import connect
from catfit.models.registry import LEARNERS, TASKS


class SimulationSize(NamedTuple):
    category_count: int
    trial_count: int  # without practice
    replication_count: int


class CommandCase(NamedTuple):
    """A command at two sizes.

    Attributes:
        unit: What the sizes count.
        sizes: The values of n.
        command_template: The command line, with the placeholder `{n}`.
        call_api: The equivalent Python call, as a function of n.
    """

    unit: str
    sizes: tuple[int, ...]
    command_template: str
    call_api: Callable[[int], object]


SIMULATION_SIZES = (
    SimulationSize(2, 50, 8),
    SimulationSize(2, 50, 10_000),
    SimulationSize(2, 50, 100_000),
    SimulationSize(2, 500, 1000),
    SimulationSize(2, 5000, 1000),
    SimulationSize(30, 600, 1000),
)
COLD_START_SIZES = (SimulationSize(2, 50, 8), SimulationSize(30, 600, 8))
PARTICIPANT_COUNTS = (1, 100, 1000)
TRIALS_PER_PARTICIPANT = 200
_BUDGET_OPTIONS = "--starts 2 --candidates 160"
_BUDGET_KEYWORDS: dict[str, Any] = {"search": {"starts": 2, "candidates": 160}, "progress": False}
COMMAND_CASES = (
    CommandCase(
        "participants", (1, 1000), "describe {n}.csv", lambda n: catfit.describe(f"{n}.csv")
    ),
    CommandCase(
        "participants",
        (1, 1000),
        "observe features-{n}.csv --features a,b,c",
        lambda n: catfit.observe(f"features-{n}.csv", features=["a", "b", "c"]),
    ),
    CommandCase(
        "participants",
        (1, 1000),
        "init {n}.csv",
        lambda n: catfit.init(f"{n}.csv", f"api-{n}.toml"),
    ),
    CommandCase(
        "participants",
        (100, 1000),
        f"fit --data {{n}}.csv {_BUDGET_OPTIONS}",
        lambda n: catfit.fit(data=f"{n}.csv", seed=1, **_BUDGET_KEYWORDS),
    ),
    CommandCase(
        "participants",
        (100, 1000),
        "fit --data {n}.csv --method likelihood --starts 1 --candidates 64",
        lambda n: catfit.fit(
            data=f"{n}.csv",
            method="likelihood",
            search={"starts": 1, "candidates": 64},
            seed=1,
            progress=False,
        ),
    ),
    CommandCase(
        "starts",
        (2, 20),
        "compare --models mlga-distrib,kfu-local --starts {n} --candidates 160",
        lambda n: catfit.compare(
            models=["mlga-distrib", "kfu-local"],
            search={"starts": n, "candidates": 160},
            seed=1,
            progress=False,
        ),
    ),
    CommandCase(
        "data sets",
        (5, 50),
        f"recover --data-sets {{n}} {_BUDGET_OPTIONS}",
        lambda n: catfit.recover(data_sets=n, seed=1, **_BUDGET_KEYWORDS),
    ),
    CommandCase(
        "candidates",
        (2000, 20_000),
        "map --model kfu-local --candidates {n}",
        lambda n: catfit.map_patterns(models=["kfu-local"], candidates=n, seed=1, progress=False),
    ),
)


def build_design(category_count: int, trial_count: int) -> dict[str, int]:
    repeat_count = trial_count // (5 * category_count)
    return {"categories": category_count, "blocks": 5, "repeats": repeat_count}


def measure_simulation(model: str, task: str, size: SimulationSize) -> float:
    design = build_design(size.category_count, size.trial_count)
    return measure_seconds(
        lambda: catfit.simulate(
            model, task=task, design=design, replications=size.replication_count
        )
    )


def benchmark_simulations() -> None:
    size_labels = (" × ".join(map(str, size)) for size in SIMULATION_SIZES)
    print_header("model", "task", "cold, s", *size_labels)
    for model, task in itertools.product(LEARNERS, TASKS):
        cold_seconds = max(measure_simulation(model, task, size) for size in COLD_START_SIZES)
        cells = (f"{measure_simulation(model, task, size):.3f}" for size in SIMULATION_SIZES)
        print_row(f"`{model}`", task, f"{cold_seconds:.1f}", *cells)


def write_input_tables() -> None:
    rng, design = np.random.default_rng(0), build_design(4, TRIALS_PER_PARTICIPANT)
    for participant_count in PARTICIPANT_COUNTS:
        file_name = f"{participant_count}.csv"
        catfit.simulate(design=design, replications=participant_count, out=file_name)
        values = rng.integers(2, size=(TRIALS_PER_PARTICIPANT * participant_count, 4))
        features = pd.DataFrame(values, columns=[*"abc", "response"])
        participants = features.index // TRIALS_PER_PARTICIPANT
        trials = features.assign(participant=participants, target=features.a)
        trials.to_csv(f"features-{file_name}", index=False)


def benchmark_commands() -> None:
    print_header("command", "n", "command line, s", "peak MB", "Python, s")
    write_input_tables()
    with connect():
        # These calls compile the kernels and trigger the lazy imports.
        catfit.compare(models=["mlga-distrib", "kfu-local"], seed=2, **_BUDGET_KEYWORDS)
        catfit.fit(data="1.csv", method="likelihood", **_BUDGET_KEYWORDS)
        catfit.observe("features-1.csv", features=["a"])
        api_durations = {
            case: [measure_seconds(partial(case.call_api, size)) for size in case.sizes]
            for case in COMMAND_CASES
        }
    for case in COMMAND_CASES:
        usage = [measure_command(case.command_template.format(n=size)) for size in case.sizes]
        print_row(
            f"`{case.command_template.format(n='n')}`",
            "; ".join(f"{size:,}" for size in case.sizes) + f" {case.unit}",
            "; ".join(f"{seconds:.1f}" for seconds, _ in usage),
            "; ".join(f"{peak_bytes / 1e6:,.0f}" for _, peak_bytes in usage),
            "; ".join(f"{seconds:.2f}" for seconds in api_durations[case]),
        )


def main(arguments: argparse.Namespace) -> None:
    with enter_temporary_directory():
        benchmark_simulations()
        print()
        benchmark_commands()
