"""Reusing, extending, overwriting and repairing a run."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import catfit
from tests.fitting.support import LINE_STUDY
from tests.support import (
    REPOSITORY_ROOT,
    assert_same_run,
    read_sorted_table,
    search_mlflow_runs,
    snapshot_directory,
)

pytestmark = pytest.mark.usefixtures("function_models")


def fit_line(out="run", **options):
    return catfit.fit(LINE_STUDY, out=out, progress=False, **options)


def replace_source_hash(path):
    content = json.loads(Path(path).read_text())
    content["versions"]["catfit_source"] = "000000000000"
    Path(path).write_text(json.dumps(content))


def list_parts(table_name):
    return sorted(Path("run", table_name).glob("part-*"))


def test_more_starts_reuse_stored_starts(finished_run):
    extended = fit_line(search={"starts": 3})
    fit_line("fresh", search={"starts": 3})
    assert extended.resumed_candidates == 2 * 96
    assert_same_run("run", "fresh")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"search": {"starts": 1}}, r"search\.starts differs: 2 versus 1"),
        ({"seed": 1}, r"different study \(seed differs: 0 versus 1\)"),
    ],
)
def test_run_of_another_study_is_rejected_and_unmodified(finished_run, overrides, message):
    snapshot = snapshot_directory("run")
    with pytest.raises(catfit.InputError, match=message):
        fit_line(**overrides)
    assert snapshot_directory("run") == snapshot


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("out", "message"),
    [("notes", "not empty and holds no catfit run"), ("notes/user.txt", "is a file")],
)
def test_path_without_run_is_rejected_and_unmodified(out, message, overwrite):
    Path("notes/figures").mkdir(parents=True)
    Path("notes/user.txt").write_text("text")
    snapshot = snapshot_directory("notes")
    with pytest.raises(catfit.InputError, match=message):
        fit_line(out, overwrite=overwrite)
    assert snapshot_directory("notes") == snapshot


def test_edited_plugin_is_another_study(finished_run):
    Path("offset.py").write_text("OFFSET = 0.2")
    with pytest.raises(catfit.InputError, match=r"plugins_sha256.*--overwrite"):
        fit_line()


def test_overwrite_recomputes_run(finished_run):
    Path("offset.py").write_text("OFFSET = 0.2")
    result = fit_line(overwrite=True)
    assert result.best.parameters["a"] == pytest.approx(0.3, abs=0.01)
    assert result.resumed_candidates == 0


@pytest.mark.parametrize("name", ["user.parquet", "trials.parquet", "participants.parquet", "real"])
def test_overwrite_keeps_user_files(finished_run, name):
    shutil.copy("run/fits.parquet", Path("run", name))
    fit_line(overwrite=True)
    assert Path("run", name).exists()


def test_overwrite_rejects_user_file_that_the_new_command_writes(finished_run):
    Path("run/slices.parquet").write_text("text")
    snapshot = snapshot_directory("run")
    with pytest.raises(catfit.InputError, match=r"would replace slices\.parquet"):
        catfit.map_patterns(LINE_STUDY, patterns={"high": "x > 0"}, out="run", overwrite=True)
    assert snapshot_directory("run") == snapshot


@pytest.mark.slow
def test_more_starts_delete_the_figures_and_exports_of_intervals(finished_run):
    fit_line(level=0.8)
    catfit.report("run")
    assert len(list(Path("run").glob("*/profiles.*"))) == 3
    fit_line(search={"starts": 3})
    assert not list(Path("run").glob("*/profiles.*"))


@pytest.mark.slow
def test_overwrite_deletes_intervals(finished_run):
    first = fit_line(level=0.8)
    second = fit_line(overwrite=True)
    assert (first.uncertainty.level, second.uncertainty) == (0.8, None)
    expected = {"draws", "profiles", "predictions", "intervals"}
    assert set(first.tables) - set(second.tables) == expected


def test_zero_byte_manifest_does_not_block_new_run(line_result):
    Path("run").mkdir()
    Path("run/run.json").touch()
    fit_line()
    assert_same_run("run", line_result.folder)


@pytest.mark.parametrize("table_name", ["candidates", "finalists"])
def test_truncated_part_is_recomputed(finished_run, line_result, caplog, table_name):
    part = list_parts(table_name)[0]
    os.truncate(part, part.stat().st_size // 2)
    fit_line()
    assert "corrupt" in caplog.text
    assert_same_run("run", line_result.folder)


def test_copied_part_is_quarantined_by_fit(finished_run, line_result, caplog):
    shutil.copy(list_parts("candidates")[-1], "run/candidates/part-9 (conflicted copy).parquet")
    fit_line()
    assert "repeats other parts' rows" in caplog.text
    assert_same_run("run", line_result.folder)


def test_copied_part_is_ignored_by_report(finished_run, line_result, caplog):
    expected, part = line_result.table("finalists"), list_parts("finalists")[0]
    shutil.copy(part, part.with_stem(f"{part.stem} copy"))
    assert catfit.report("run").table("finalists").equals(expected)
    assert len(pd.read_csv("run/tables/finalists.csv")) == len(expected)
    assert "copy.parquet repeats other parts' rows" in caplog.text


@pytest.mark.slow
def test_map_resumed_with_different_version_has_finding_in_summary_and_report():
    settings = {"candidates": 600, "patterns": {"high": "x > 0.5"}, "progress": False}
    first = catfit.map_patterns(LINE_STUDY, out="run", **settings)
    assert not any("different code version" in finding for finding in first.findings)
    Path("run/summary.json").unlink()
    replace_source_hash("run/run.json")
    catfit.map_patterns(LINE_STUDY, out="run", **settings)
    for file_name in ("summary.json", "report.html"):
        assert "resumed with a different code version" in Path("run", file_name).read_text()


def test_fit_reused_by_different_version_has_finding_in_result_and_report(finished_run):
    replace_source_hash("run/summary.json")
    assert "A different code version computed" in fit_line().findings[-1]
    assert "A different code version computed" in Path("run/report.html").read_text()


def test_report_rebuilt_by_different_version_has_finding(finished_run):
    replace_source_hash("run/summary.json")
    assert "A different code version computed" in catfit.report("run").findings[-1]


def test_run_in_format_1_is_reused_and_exported():
    stored_directory = REPOSITORY_ROOT / "tests/stored/format-1"
    shutil.copytree(stored_directory, "run")
    result = catfit.fit(stored_directory.with_suffix(".toml"), out="run", progress=False)
    assert (result.format_version, result.candidates, result.resumed_candidates) == (1, 64, 0)
    assert read_sorted_table("run").equals(read_sorted_table(stored_directory))
    stored_best = json.loads((stored_directory / "summary.json").read_text())["best"]
    assert result.best.model_dump(mode="json") == stored_best | {"refined": False}
    assert len(search_mlflow_runs()[1]) == 7
