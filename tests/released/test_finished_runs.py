"""Repeating the command of a stored finished run returns the stored result."""

from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

import catfit
from tests.released.cases import FINISHED_CASES, count_rows, extract_run, read_json, read_tables
from tests.released.comparison import dump_json, find_differences

pytestmark = pytest.mark.usefixtures("working_directory")

RECOMPUTING_COMMANDS = ("describe", "observe")
# Loading a study with a plug-in learner compiles the learner.
CASE_PARAMETERS = [
    pytest.param(name, marks=[pytest.mark.slow] if name == "fit-plugin" else [])
    for name, case in FINISHED_CASES.items()
    if case.function_name not in RECOMPUTING_COMMANDS
]


def skip_if_targets_round_differently(case, stored_study):
    """Measured targets are part of a run's identity, and their last bit depends on the CPU."""
    stored_targets = stored_study.get("targets", {})
    if any(target["measured"] for target in stored_targets.values()):
        targets = dump_json(catfit.load_study(case.study))["targets"]
        assert find_differences(stored_targets, targets, relative_tolerance=1e-9) == []
        if differences := find_differences(stored_targets, targets):
            pytest.skip(f"measured targets differ by rounding: {differences[0]}")


@pytest.fixture(scope="module", params=CASE_PARAMETERS)
def repeated_run(request, module_directory):
    case = FINISHED_CASES[request.param]
    directory = extract_run(request.param, module_directory / "runs")
    summary, tables = read_json(directory / "summary.json"), read_tables(directory)
    with chdir(module_directory):
        skip_if_targets_round_differently(case, read_json(directory / "run.json")["study"])
        result = case.run_command()
    return SimpleNamespace(directory=directory, summary=summary, tables=tables, result=result)


def test_command_uses_the_released_default_directory(repeated_run):
    assert Path(repeated_run.result.folder).resolve() == repeated_run.directory.resolve()


def test_result_has_every_stored_json_value(repeated_run):
    expected, actual = dict(repeated_run.summary), dump_json(repeated_run.result)
    assert set(expected.pop("findings")) <= set(actual["findings"])
    assert find_differences(expected, actual) == []


def test_result_has_every_stored_table(repeated_run):
    assert repeated_run.summary["tables"]
    for name in repeated_run.summary["tables"]:
        expected, actual = repeated_run.tables[name], repeated_run.result.table(name)
        columns = expected.column_names
        assert count_rows(actual, columns) == count_rows(expected, columns), name


@pytest.mark.slow
@pytest.mark.parametrize("case_name", RECOMPUTING_COMMANDS)
def test_recomputing_command_reproduces_the_stored_values(case_name, working_directory):
    directory = extract_run(case_name, working_directory / "runs")
    expected = read_json(directory / "summary.json")
    actual = dump_json(FINISHED_CASES[case_name].run_command())
    assert set(expected.pop("tables")) <= set(actual["tables"])
    for key in ("findings", "seconds", "versions"):
        del expected[key]
    if "study" in expected:
        del expected["study"]["data"]["file"]  # an absolute path
    assert find_differences(expected, actual, relative_tolerance=1e-6) == []
