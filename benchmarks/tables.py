"""`catfit describe` on simulated CSV files of up to ten million rows."""

import argparse

import catfit
from benchmarks.commands import measure_command
from benchmarks.support import enter_temporary_directory, print_header, print_row

PARTICIPANT_COUNTS = (2, 2, 2033, 20_330)  # the first run compiles the kernels


def main(arguments: argparse.Namespace) -> None:
    print_header("rows", "seconds", "peak memory, MB")
    trial_count = catfit.Design().build_block_design().trial_count
    with enter_temporary_directory():
        for participant_count in PARTICIPANT_COUNTS:
            catfit.simulate(replications=participant_count, out="trials.csv", overwrite=True)
            seconds, peak_bytes = measure_command("describe trials.csv")
            row_count = trial_count * participant_count
            print_row(f"{row_count:,}", f"{seconds:.2f}", f"{peak_bytes / 1e6:,.0f}")
