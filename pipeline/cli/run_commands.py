"""The commands that reproduce papers, list models and work on stored runs."""

import json
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import catfit
from catfit.cli.options import (
    AddressOption,
    AsJson,
    OutOption,
    OverwriteOption,
    WorkersOption,
)
from catfit.cli.printing import print_result, print_run
from catfit.cli.signals import handle_stop_signal
from catfit.storage.run_layout import RUNS_DIRECTORY


def reproduce(
    paper: Annotated[str, Argument(help="mozer or kittur.")],
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    workers: WorkersOption = None,
    address: AddressOption = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a paper's figures, and check its numbers and claims."""
    result = catfit.reproduce(
        paper, seed=seed, out=out, overwrite=overwrite, workers=workers, address=address
    )
    print_run(result, as_json)


def report(
    folder: Annotated[str, Argument(help="A run directory or s3:// address.")],
    as_json: AsJson = False,
) -> None:
    """Rebuild a run's report, with its figures as SVG and PDF and its tables as CSV."""
    print_run(catfit.report(folder), as_json)


def models(as_json: AsJson = False) -> None:
    """List the models with their parameters, defaults and ranges."""
    from catfit.cli.output import print_models

    print_result(catfit.list_models(), as_json, print_models)


def ui(
    runs: Annotated[Path, Option(help="The directory that holds mlflow.db.")] = RUNS_DIRECTORY,
    port: Annotated[int | None, Option(help="By default 5000, or any free port.")] = None,
    as_json: AsJson = False,
) -> None:
    """Serve MLflow on loopback and print the link. Ctrl-C stops it."""
    with catfit.ui(runs, port) as server:
        signal.signal(signal.SIGHUP, handle_stop_signal)
        print(json.dumps({"url": server.url}) if as_json else server.url, flush=True)
        server.wait()


def sync(
    folder: Annotated[str, Argument(help="A run directory or s3:// address.")],
    as_json: AsJson = False,
) -> None:
    """Publish a run to MLflow, adding only what is missing there."""
    from catfit.cli.output import print_sync

    print_result(catfit.sync(folder), as_json, print_sync)
