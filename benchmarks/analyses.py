"""The analyses at their default sizes, on the default study."""

import argparse

from benchmarks.commands import measure_command
from benchmarks.support import enter_temporary_directory, print_header, print_row

COMMANDS = (
    "compare",
    "fit --uncertainty",
    "map --candidates 10000",
    "map",
    "map --model kfu-local",
    "recover",
)


def main(arguments: argparse.Namespace) -> None:
    print_header("command", "seconds", "peak memory, MB")
    with enter_temporary_directory():
        measure_command("compare --starts 1 --candidates 16")  # compiles the kernels
        for command in COMMANDS:
            seconds, peak_bytes = measure_command(command)
            print_row(f"`catfit {command}`", f"{seconds:.0f}", f"{peak_bytes / 1e6:,.0f}")
