"""The default fit for each of 20 seeds, validated on the replications of another seed."""

import argparse

import catfit
from benchmarks.support import (
    GOAL_LOSS,
    compute_validation_loss,
    enter_temporary_directory,
    print_header,
    print_row,
)
from catfit.execution.cluster import connect

SEED_COUNT = 20


def main(arguments: argparse.Namespace) -> None:
    print_header("seed", "reported loss", "validation loss", "starts with acceptable fits")
    success_count = 0
    with enter_temporary_directory(), connect():
        for seed in range(SEED_COUNT):
            result = catfit.fit(seed=seed, progress=False)
            assert isinstance(result, catfit.FitResult)
            assert result.best
            loss = compute_validation_loss(result.best.parameters)
            success_count += loss <= GOAL_LOSS
            print_row(seed, f"{result.best.loss:.3f}", f"{loss:.3f}", result.acceptable.starts)
    print(f"\n{success_count} of {SEED_COUNT} seeds reach loss ≤ {GOAL_LOSS}.")
