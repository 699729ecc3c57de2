"""`report` opens every stored finished run and rebuilds its figures and tables."""

import shutil
from types import SimpleNamespace

import pytest

import catfit
from tests.released.cases import (
    FINISHED_CASES,
    count_rows,
    extract_run,
    list_files,
    read_json,
    read_tables,
)
from tests.released.comparison import dump_json, find_differences

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=FINISHED_CASES)
def reported_run(request, tmp_path_factory):
    """Report a run without its inputs, after deleting the stored report and figures."""
    directory = extract_run(request.param, tmp_path_factory.mktemp("report"))
    run = SimpleNamespace(
        directory=directory,
        summary=read_json(directory / "summary.json"),
        tables=read_tables(directory),
        figures=list_files(directory, "figures/*.svg"),
    )
    shutil.rmtree(directory / "figures")
    (directory / "report.html").unlink()
    run.result = catfit.report(directory)
    return run


def test_report_returns_every_stored_json_value(reported_run):
    expected, actual = dict(reported_run.summary), dump_json(reported_run.result)
    assert set(expected.pop("findings")) <= set(actual["findings"])
    assert find_differences(expected, actual) == []


def test_report_returns_every_stored_table(reported_run):
    for name in reported_run.summary["tables"]:
        expected, actual = reported_run.tables[name], reported_run.result.table(name)
        columns = expected.column_names
        assert count_rows(actual, columns) == count_rows(expected, columns), name


@pytest.mark.parametrize("suffix", [".svg", ".pdf"])
def test_report_writes_the_released_figure_names(reported_run, suffix):
    expected = {name.removesuffix(".svg") + suffix for name in reported_run.figures}
    assert expected
    assert expected <= list_files(reported_run.directory, "figures/*")


def test_report_embeds_every_figure(reported_run):
    page = (reported_run.directory / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/svg+xml") >= len(reported_run.figures)


def test_report_exports_tables_as_csv(reported_run):
    expected = {
        f"tables/{name}.csv"
        for name in reported_run.summary["tables"]
        if name != "candidates" and reported_run.tables[name].num_rows
    }
    assert expected <= list_files(reported_run.directory, "tables/*")
