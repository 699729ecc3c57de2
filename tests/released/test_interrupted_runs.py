"""Repeating the command of a stored interrupted run completes it."""

from contextlib import chdir
from types import SimpleNamespace

import pytest

from tests.released.cases import INTERRUPTED_CASES, count_rows, extract_run, read_json, read_tables

pytestmark = pytest.mark.slow

CANDIDATE_COUNTS = {"interrupted-fit": 3 * 32, "interrupted-map": 520}


@pytest.fixture(scope="module", params=INTERRUPTED_CASES)
def resumed_run(request, module_directory, ray_cluster):
    directory = extract_run(request.param, module_directory / "runs")
    run = SimpleNamespace(
        directory=directory,
        run_id=read_json(directory / "run.json")["run_id"],
        stored_tables=read_tables(directory),
        candidate_count=CANDIDATE_COUNTS[request.param],
    )
    assert 0 < run.stored_tables["candidates"].num_rows < run.candidate_count
    with chdir(module_directory):
        INTERRUPTED_CASES[request.param].run_command()
    return run


def test_resumed_run_finishes_in_its_default_directory(resumed_run):
    assert read_json(resumed_run.directory / "summary.json")["run_id"] == resumed_run.run_id
    assert (resumed_run.directory / "report.html").is_file()


def test_resumed_run_keeps_the_stored_rows(resumed_run):
    tables = read_tables(resumed_run.directory)
    for name, stored_table in resumed_run.stored_tables.items():
        columns = stored_table.column_names
        assert count_rows(stored_table, columns) <= count_rows(tables[name], columns), name


def test_resumed_run_has_each_candidate_once(resumed_run):
    candidates = read_tables(resumed_run.directory)["candidates"]
    counts = count_rows(candidates, ["fit_id", "start", "number"])
    assert len(counts) == candidates.num_rows == resumed_run.candidate_count
