"""Repeating a fit repairs its table of predictions."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import catfit
from tests.fitting.prediction_data import SMALL_SEARCH, build_study, draw_table


@pytest.mark.slow
def test_repeated_fit_rewrites_corrupt_predictions(in_process):
    settings = {"data": draw_table("classification"), "search": SMALL_SEARCH, "progress": False}
    first = catfit.fit(build_study("classification"), **settings)
    expected = first.table("trial_predictions")
    next(Path(first.folder, "trial_predictions").iterdir()).write_bytes(b"damaged")
    repaired = catfit.fit(build_study("classification"), **settings)
    assert repaired.table("trial_predictions") == expected


def test_copied_part_of_predictions_is_ignored(in_process):
    settings = {"data": draw_table("classification"), "search": SMALL_SEARCH, "progress": False}
    result = catfit.fit(build_study("classification"), **settings)
    expected = result.table("trial_predictions")
    part = next(Path(result.folder, "trial_predictions").iterdir())
    part.copy(part.with_stem(f"{part.stem} (1)"))
    assert result.table("trial_predictions") == expected


def fit_table(table, **settings):
    study = build_study("classification")
    return catfit.fit(study, data=table, search=SMALL_SEARCH, progress=False, **settings)


@pytest.fixture
def incomplete_run(in_process, monkeypatch):
    """A fit of 200 trials in four parts, of which the last is deleted."""
    monkeypatch.setattr("catfit.fitting.methods.likelihood.predictions.BATCH_TRIAL_COUNT", 50)
    result = fit_table(draw_table("classification"))
    max(Path(result.folder, "trial_predictions").iterdir()).unlink()
    return result


def test_missing_part_of_predictions_is_an_error(incomplete_run):
    with pytest.raises(catfit.CatfitError, match="has 150 rows, expected 200"):
        incomplete_run.table("trial_predictions")


@pytest.mark.slow
def test_repeated_fit_restores_missing_part_of_predictions(incomplete_run):
    table = draw_table("classification")
    assert fit_table(table).table("trial_predictions")["trial"].to_pylist() == list(table.trial)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"by": "group", "likelihood": {"pooled": True}}])
def test_repeated_fit_reuses_current_predictions(in_process, settings):
    table = draw_table("classification")
    assert fit_table(table, **settings).seconds == fit_table(table, **settings).seconds


@pytest.mark.slow
def test_repeated_fit_uses_new_trial_numbers(in_process):
    table = draw_table("classification")
    first = fit_table(table)
    second = fit_table(table.assign(trial=table.trial - 100))
    assert second.run_id == first.run_id
    assert second.table("trial_predictions")["trial"].to_pylist() == list(table.trial - 100)


@pytest.mark.slow
def test_repeated_comparison_uses_new_trial_numbers(in_process):
    study, table = build_study("classification"), draw_table("classification")
    settings = {"models": ["kfu-local"], "search": SMALL_SEARCH, "out": "run", "progress": False}
    catfit.compare(study, data=table, **settings)
    catfit.compare(study, data=table.assign(trial=table.trial - 100), **settings)
    rows = pq.read_table("run/fits/kfu-local/trial_predictions")
    assert rows["trial"].to_pylist() == list(table.trial - 100)
