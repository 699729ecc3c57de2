"""The command that predicts recorded trials."""

from pathlib import Path
from typing import Annotated

from typer import Option

import catfit
from catfit.cli.options import (
    MODEL_HELP,
    AsJson,
    AssignmentsOption,
    ByOption,
    DataOption,
    OverwriteOption,
    SeedOption,
    TaskOption,
    Trials,
    parse_assignments,
    split_columns,
)
from catfit.cli.printing import print_result


def predict(
    study: Trials,
    out: Annotated[Path, Option(help="Write the predictions to this .csv or .parquet file.")],
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    assignments: AssignmentsOption = None,
    task: TaskOption = None,
    data: DataOption = None,
    by: ByOption = None,
    seed: SeedOption = None,
    overwrite: OverwriteOption = False,
    as_json: AsJson = False,
) -> None:
    """Write a model's prediction for every recorded trial, at fixed parameters."""
    result = catfit.predict(
        study,
        data=data,
        model=model,
        task=task,
        fixed=parse_assignments(assignments),
        by=split_columns(by),
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    from catfit.analyses.predict.report import print_prediction

    print_result(result, as_json, print_prediction)
