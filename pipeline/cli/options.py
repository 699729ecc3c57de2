"""The options that several commands take, and the parsing of their text."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from catfit.errors import InputError

AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
AssignmentsOption = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Fix a parameter or an option. May be repeated."),
]
OutOption = Annotated[
    str | None,
    Option(help="The run directory or s3:// address; by default a directory under runs/."),
]
TaskOption = Annotated[str | None, Option(help="production or classification.")]
WorkersOption = Annotated[int | None, Option(help="Cores to use; by default all.")]
AddressOption = Annotated[
    str | None, Option(help="A Ray cluster: HOST:PORT, auto or local. By default RAY_ADDRESS.")
]
Trials = Annotated[Path, Argument(help="A table of trials, or a TOML study that names one.")]
DataOption = Annotated[Path | None, Option(help="A table of trials, in place of the study's.")]
ByOption = Annotated[
    str | None, Option(metavar="COLUMNS", help="The columns of the conditions, with commas.")
]
VaryOption = Annotated[
    str | None,
    Option(metavar="PARAMETERS", help="With --by: those that differ by condition, with commas."),
]
ReportDirectory = Annotated[
    str | None, Option(help="Also write a run directory with a report here.")
]
MODEL_HELP = "See `catfit models`, or give FILE.py:NAME."
StudyFile = Annotated[
    Path | None, Argument(help="A TOML study file; by default, the paper's design and targets.")
]
ModelsOption = Annotated[
    list[str] | None,
    Option("--model", "--models", help=f"{MODEL_HELP} May be repeated, or a list with commas."),
]
MethodOption = Annotated[str | None, Option(help="statistics or likelihood.")]
PooledOption = Annotated[
    bool | None,
    Option("--pooled/--each", help="By likelihood: one fit for all in a cell, or each."),
]
SeedOption = Annotated[int | None, Option(help="The same study and seed give the same result.")]
SamplerOption = Annotated[str | None, Option(help="cmaes, tpe, qmc or gradient.")]
StartsOption = Annotated[int | None, Option(help="Independent searches.")]
CandidatesOption = Annotated[int | None, Option(help="Candidates in each start.")]
ReplicationsOption = Annotated[int | None, Option(help="Replications for each candidate.")]
UncertaintyOption = Annotated[
    bool | None, Option("--uncertainty", help="Add intervals, to a finished run too.")
]
LevelOption = Annotated[float | None, Option(help="Add intervals of this level; by default 0.9.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace the earlier output at --out, and recompute it.")
]


def collect_search_options(context: typer.Context) -> dict[str, Any]:
    """Return the options that the searching commands share, as their functions take them."""
    values = context.params
    names = ("task", "data", "method", "seed", "out", "overwrite", "workers", "address")
    budget_names = ("sampler", "starts", "candidates", "replications")
    return {name: values.get(name) for name in names} | {
        "likelihood": {"pooled": values.get("pooled")},
        "fixed": parse_assignments(values["assignments"]),
        "search": {name: values.get(name) for name in budget_names},
    }


def split_columns(text: str | None) -> list[str] | None:
    """Return the comma-separated names in `text`: [] if it is empty, and None if it is None."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def split_lists(texts: list[str] | None) -> list[str] | None:
    """Return the comma-separated items of a repeated option, or None if it was not given."""
    return [item.strip() for text in texts for item in text.split(",")] if texts else None


def parse_assignments(assignments: list[str] | None, option: str = "--set") -> dict[str, str]:
    """Return the values of NAME=VALUE strings by name, or raise an `InputError` naming `option`."""
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, separator, value = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise InputError(f"{option} takes NAME=VALUE, not {assignment!r}")
        if values.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} two values")
    return values


def parse_parents(pairs: list[str] | None) -> dict[str, list[str]] | None:
    """Return the parents by child from CHILD=PARENT,PARENT strings, or None if there are none."""
    parents: dict[str, list[str]] = {}
    for pair in pairs or ():
        child, separator, names = pair.partition("=")
        if not separator:
            raise InputError(f"--parent takes CHILD=PARENT, not {pair!r}")
        parents.setdefault(child.strip(), []).extend(names.split(","))
    return parents or None
