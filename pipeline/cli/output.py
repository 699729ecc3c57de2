"""Print the results that are not `RunResult` instances."""

from typing import TYPE_CHECKING

from catfit.models.core.parameters import Parameter
from catfit.reporting.document import Table, format_range
from catfit.reporting.terminal import print_table, print_text

if TYPE_CHECKING:
    from catfit.analyses.simulate.result import SimulationResult
    from catfit.commands.list_models import ModelList
    from catfit.commands.sync import SyncResult

_PARAMETER_HEADER = ("parameter", "default", "range", "meaning")


def print_simulation(result: SimulationResult) -> None:
    """Print the settings and the statistics of a simulation."""
    values = {**result.parameters, **result.options}
    settings = ", ".join(f"{name}={value}" for name, value in values.items())
    print_text(f"{result.model}, {result.task}, {result.replications:,} replications", "bold")
    print_text(f"{settings}\n")
    print_table(result.build_table("", "simulated ± standard error"))


def print_models(result: ModelList) -> None:
    """Print a table of parameters for each model and each task."""
    for model in result.models:
        rows = list(map(_build_parameter_row, model.parameters))
        rows += [
            (option.name, option.choices[0], " or ".join(option.choices), option.meaning)
            for option in model.options
        ]
        print_table(Table(f"{model.name}: {model.description}", _PARAMETER_HEADER, rows))
    for name, parameters in result.tasks.items():
        rows = list(map(_build_parameter_row, parameters))
        print_table(Table(f"The {name} task adds", _PARAMETER_HEADER, rows))
    print_text(
        "A parameter whose range is in brackets keeps its default, unless a study gives a range. "
        "A likelihood fit also searches lapse, motor_sd and response_exponent."
    )


def print_sync(result: SyncResult) -> None:
    """Print where a run was published."""
    state = "" if result.finished else " so far; its search is unfinished"
    print_text(
        f"MLflow run {result.mlflow_run_id} at {result.tracking_uri} holds the whole run{state}."
    )


def _build_parameter_row(parameter: Parameter) -> tuple[str, ...]:
    bounds = format_range((parameter.low, parameter.high))
    return (
        parameter.name,
        f"{parameter.default:g}",
        bounds if parameter.searched else f"({bounds})",
        f"{parameter.meaning} ({parameter.task})" if parameter.task else parameter.meaning,
    )
