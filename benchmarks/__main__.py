"""Time catfit and its peers in the same run. The machine should otherwise be idle."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version

# Each part is a module with a function `main(arguments)`.
PARTS = {
    "simulation": "the simulation with its statistics against NumPy and JAX, on one core",
    "search": "the whole search against Ray Tune and against batched NumPy under Optuna",
    "optimisers": "the time to the goal against PyBADS and pyABC, all with catfit's simulator",
    "sizes": "every model, task and command, on small and large inputs",
    "analyses": "compare, map and recover at full size; not run by default",
    "coverage": "how often intervals cover the true values; not run by default",
    "commands": "wall time and peak memory of the commands",
    "scaling": "two workers against one, a million candidates, and the driver's cost",
    "observer": "the ideal observer against a plain Python counter, on one core",
    "tables": "reading and describing ten million rows",
    "seeds": "for how many of 20 seeds the default fit reaches the goal; not run by default",
    "likelihood": "the likelihood search against a longer one; needs CATFIT_DATA, so not run by "
    "default",
}
OPTIONAL_PARTS = ("seeds", "likelihood", "analyses", "coverage")
SINGLE_CORE_PARTS = ("simulation", "observer")
LIBRARIES = ("numba", "numpy", "jax", "optuna", "ray")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {description}" for name, description in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    default_parts = [part for part in PARTS if part not in OPTIONAL_PARTS]
    parser.add_argument("parts", nargs="*", choices=PARTS, default=default_parts, metavar="PART")
    parser.add_argument("--seconds", type=float, default=60, help="timeout of each peer's search")
    parser.add_argument("--repeats", type=int, default=3, help="number of seeds, for search")
    parser.add_argument("--seeds", type=int, default=10, help="number of seeds, for optimisers")
    parser.add_argument("--models", nargs="+", default=["mlga-distrib"], help="for likelihood")
    return parser.parse_args()


def run_part(part: str, arguments: argparse.Namespace) -> None:
    """Run `part` in this process. It may change the environment and the CPU affinity."""
    cores = os.sched_getaffinity(0)
    versions = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
    print(f"\n{part}: {PARTS[part]}\n{len(cores)} cores, {versions}\n", flush=True)
    if part in SINGLE_CORE_PARTS:
        os.sched_setaffinity(0, {min(cores)})  # before JAX sizes its thread pool
    with tempfile.TemporaryDirectory() as cache_directory:
        if part == "sizes":  # its first calls measure compilation
            os.environ["NUMBA_CACHE_DIR"] = cache_directory
        import_module(f"benchmarks.{part}").main(arguments)


def main() -> None:
    arguments = parse_arguments()
    if len(arguments.parts) == 1:
        run_part(arguments.parts[0], arguments)
        return
    options = ["--seconds", str(arguments.seconds), "--repeats", str(arguments.repeats)]
    options += ["--seeds", str(arguments.seeds), "--models", *arguments.models]
    for part in arguments.parts:  # subprocesses isolate each part's settings
        subprocess.run([sys.executable, "-m", "benchmarks", part, *options], check=True)


if __name__ == "__main__":
    main()
