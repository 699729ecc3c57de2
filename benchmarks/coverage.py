"""How often 90% intervals cover the true values, over simulated data sets."""

import argparse

import catfit
from benchmarks.support import REPOSITORY_ROOT, enter_temporary_directory
from catfit.reporting.terminal import print_run_result

STUDY_PATH = REPOSITORY_ROOT / "examples/coverage.toml"
DATA_SET_COUNT = 400


def main(arguments: argparse.Namespace) -> None:
    with enter_temporary_directory():
        print_run_result(
            catfit.recover(STUDY_PATH, data_sets=DATA_SET_COUNT, participants=16, uncertainty=True)
        )
