"""The commands that simulate, read or describe trials."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import catfit
from catfit.cli.options import (
    MODEL_HELP,
    AsJson,
    AssignmentsOption,
    DataOption,
    OverwriteOption,
    ReportDirectory,
    TaskOption,
    Trials,
    parse_assignments,
    parse_parents,
)
from catfit.cli.printing import print_result, print_run


def simulate(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    task: TaskOption = None,
    assignments: AssignmentsOption = None,
    replications: Annotated[int, Option(help="Simulated participants.")] = 1000,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    categories: Annotated[int | None, Option(help="Target categories; 4 in the paper.")] = None,
    blocks: Annotated[int | None, Option(help="Blocks; 12 in the paper.")] = None,
    repeats: Annotated[int | None, Option(help="Trials a target a block; 10 in the paper.")] = None,
    practice: Annotated[
        int | None, Option(help="Practice exemplars a category; 2 in the paper.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Write the trials to this .csv or .parquet file.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: AsJson = False,
) -> None:
    """Run one parameter set, and print its statistics with their standard errors."""
    design = {"categories": categories, "blocks": blocks, "repeats": repeats, "practice": practice}
    result = catfit.simulate(
        model,
        parse_assignments(assignments),
        task=task,
        design=design,
        replications=replications,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    from catfit.cli.output import print_simulation

    print_result(result, as_json, print_simulation)


def init(
    data: Annotated[Path, Argument(help="A table of trials.")],
    out: Annotated[Path | None, Option(help="The study file; by default named after it.")] = None,
    encoding: Annotated[
        str | None, Option(help="Of a text file, if not Unicode or Windows-1252.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The table to read, in a file with several.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented study for a table of trials."""
    study = catfit.init(data, out, encoding=encoding, sheet=sheet)
    advice = f"Wrote {study}. Check its guesses, then run catfit describe on it."
    print(json.dumps({"study": str(study)}) if as_json else advice)


def describe(
    trials: Trials,
    task: TaskOption = None,
    by: Annotated[
        str | None, Option(metavar="COLUMNS", help="Describe and compare these conditions.")
    ] = None,
    data: DataOption = None,
    out: ReportDirectory = None,
    overwrite: OverwriteOption = False,
    as_json: AsJson = False,
) -> None:
    """Print the statistics of a table of trials, with their standard errors."""
    columns = None if by is None else [name.strip() for name in by.split(",") if name.strip()]
    result = catfit.describe(trials, data=data, task=task, by=columns, out=out, overwrite=overwrite)
    print_run(result, as_json)


def observe(
    trials: Trials,
    features: Annotated[str | None, Option(metavar="A,B,C", help="The feature columns.")] = None,
    parent: Annotated[
        list[str] | None, Option(metavar="B=A", help="B depends on A. May be repeated.")
    ] = None,
    block: Annotated[int | None, Option(help="Trials in a block; by default 8.")] = None,
    blocks: Annotated[int | None, Option(help="Blocks in a row to pass; by default 2.")] = None,
    above: Annotated[
        float | None, Option(help="The proportion to exceed; by default 0.88.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMNS", help="The condition columns.")] = None,
    max_trials: Annotated[
        int | None, Option(help="Score a failure within so many trials as one more.")
    ] = None,
    data: DataOption = None,
    out: ReportDirectory = None,
    overwrite: OverwriteOption = False,
    as_json: AsJson = False,
) -> None:
    """Run the ideal observer on each participant's trials, and compare trials to criterion."""
    result = catfit.observe(
        trials,
        data=data,
        features=None if features is None else features.split(","),
        parents=parse_parents(parent),
        block=block,
        blocks=blocks,
        above=above,
        by=None if by is None else by.split(","),
        max_trials=max_trials,
        out=out,
        overwrite=overwrite,
    )
    print_run(result, as_json)
