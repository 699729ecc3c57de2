"""Print a result as text or as JSON."""

from collections.abc import Callable
from typing import Any


def print_result(result: Any, as_json: bool, print_text: Callable[[Any], None]) -> None:
    """Print `result` as one JSON object, or else with `print_text`."""
    if as_json:
        print(result.model_dump_json())
    else:
        print_text(result)


def print_run(result: Any, as_json: bool) -> None:
    """Print a `RunResult`."""
    from catfit.reporting.terminal import print_run_result

    print_result(result, as_json, print_run_result)
