"""A fit by likelihood stores predictions, which sum to its scores and are used in its figures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import catfit
from catfit.data import trial_table
from catfit.fitting.methods.likelihood import predictions
from tests.fitting.prediction_data import (
    FEATURE_STUDY,
    SMALL_SEARCH,
    build_study,
    draw_feature_table,
    draw_table,
)
from tests.support import DELTA_RULE

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_process")]


def fit(task, pooled=False, model=None, **data):
    settings = {"search": SMALL_SEARCH, "likelihood": {"pooled": pooled}, "model": model}
    return catfit.fit(build_study(task, **data), data=draw_table(task), progress=False, **settings)


def assert_sums_equal_scores(result):
    rows = result.table("trial_predictions").to_pandas()
    sums = rows.groupby(["fit_id", "held_out"]).log_probability.sum().unstack()
    scores = [(f.score.log_likelihood, f.score.held_out_log_likelihood) for f in result.fits]
    assert_allclose(sums, np.array(scores), rtol=1e-12)


def list_figures(result):
    return {path.stem for path in Path(result.folder, "figures").glob("*.svg")}


def test_log_probabilities_sum_to_each_participants_scores(monkeypatch):
    monkeypatch.setattr(predictions, "BATCH_TRIAL_COUNT", 100)
    result = fit("classification")
    assert len(list(Path(result.folder, "trial_predictions").iterdir())) == 2
    assert_sums_equal_scores(result)


def test_log_probabilities_of_a_plugin_sum_to_its_pooled_scores():
    assert_sums_equal_scores(fit("production", pooled=True, model=f"{DELTA_RULE}:DeltaRule"))


@pytest.mark.parametrize("pooled", [False, True])
def test_log_probabilities_of_the_bounded_observer_sum_to_its_scores(pooled, monkeypatch):
    monkeypatch.setattr(trial_table, "BATCH_TRIAL_COUNT", 30)
    settings = {"data": draw_feature_table(), "likelihood": {"pooled": pooled}, "progress": False}
    assert_sums_equal_scores(catfit.fit(FEATURE_STUDY, **settings))


def test_predict_reproduces_the_table_of_a_pooled_fit():
    table = draw_feature_table()
    result = catfit.fit(FEATURE_STUDY, data=table, likelihood={"pooled": True}, progress=False)
    actual = catfit.predict(result.study, data=table, fixed=result.best.parameters).table()
    assert actual.equals(result.table("trial_predictions").drop_columns(["fit_id", "number"]))


def test_participants_table_has_conditions_and_covariates():
    rows = fit("production", by=["group"], covariates=["age"]).table("participants")
    assert rows.select(["participant", "group", "age"]).to_pydict() == {
        "participant": ["p1", "p2", "p3", "p4"],
        "group": ["young", "old", "young", "old"],
        "age": [20, 21, 22, 23],
    }


def test_report_rebuilds_the_figures_from_the_table():
    result = fit("classification", by=["group"])
    shutil.rmtree(result.folder / "figures")
    names = {"learning_curves_by_condition", "accuracy_by_participant", "psychometric_function"}
    assert names <= list_figures(catfit.report(result.folder))


def test_each_cell_is_predicted_with_its_pooled_fit():
    assert_sums_equal_scores(result := fit("classification", pooled=True, by=["group"]))
    assert result.table("participants")["group"].to_pylist() == ["old", "young"]
