"""A new run has the JSON keys, hashes, tables, columns and files of the stored one."""

from contextlib import chdir, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from catfit.execution.executor import InProcessExecutor
from catfit.execution.options import use_executor
from tests.released.cases import FINISHED_CASES, extract_run, list_files, read_json, read_tables
from tests.released.comparison import collect_key_paths, find_differences

pytestmark = pytest.mark.slow

# The keys inside these depend on the simulated values or on the installed libraries.
VARIABLE_KEYS = {"example", "versions"}
RAY_CASE_NAME = "fit-plugin"  # the other cases run in this process


@pytest.fixture(scope="module", params=FINISHED_CASES)
def runs(request, module_directory, tmp_path_factory):
    uses_ray = request.param == RAY_CASE_NAME
    with chdir(module_directory), nullcontext() if uses_ray else use_executor(InProcessExecutor()):
        new = Path(FINISHED_CASES[request.param].run_command().folder).resolve()
    stored = extract_run(request.param, tmp_path_factory.mktemp("stored"))
    return SimpleNamespace(case_name=request.param, stored=stored, new=new)


def test_new_run_has_the_released_directory_name(runs):
    # The digest of measured targets depends on the CPU's rounding.
    length = len("kfu-local-") if runs.case_name == "fit-statistics" else None
    assert runs.new.name[:length] == runs.stored.name[:length]


def test_new_run_has_the_released_json_keys(runs):
    for name in list_files(runs.stored, "**/*.json"):
        expected = collect_key_paths(read_json(runs.stored / name), VARIABLE_KEYS)
        actual = collect_key_paths(read_json(runs.new / name), VARIABLE_KEYS)
        assert expected - actual == set(), name


def test_new_run_has_the_released_kind_seed_streams_and_data_hash(runs):
    keys = (
        {"kind", "seeds"} if runs.case_name == "fit-statistics" else {"kind", "seeds", "data_hash"}
    )
    for name in list_files(runs.stored, "**/summary.json"):
        summary = read_json(runs.stored / name)
        expected = {key: summary[key] for key in keys & summary.keys()}
        assert find_differences(expected, read_json(runs.new / name)) == [], name


def test_new_run_has_the_released_tables_and_columns(runs):
    expected, actual = read_tables(runs.stored), read_tables(runs.new)
    assert expected.keys() - actual.keys() == set()
    for name, table in expected.items():
        assert set(table.column_names) - set(actual[name].column_names) == set(), name


def test_new_run_has_the_released_reports_and_figures(runs):
    for pattern in ("**/report.html", "**/figures/*"):
        assert list_files(runs.stored, pattern) - list_files(runs.new, pattern) == set()
