"""The example studies with conditions, on the published tables, against pandas and statsmodels."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from statsmodels.stats.weightstats import DescrStatsW

import catfit
from tests.analyses.test_describe_conditions import compute_welch_interval, find_contrast
from tests.support import REPOSITORY_ROOT

DATA_DIRECTORY = Path(name).resolve() if (name := os.environ.get("CATFIT_DATA")) else None
pytestmark = pytest.mark.skipif(
    DATA_DIRECTORY is None, reason="set CATFIT_DATA to the directory of the published tables"
)


def describe_example(study_name, file_name):
    study = REPOSITORY_ROOT / f"examples/data/{study_name}.toml"
    return catfit.describe(study, data=DATA_DIRECTORY / file_name)


def get_statistic(result, name):
    return [group.statistics[name] for group in result.groups]


def test_morey_accuracy_by_condition_and_half():
    result = describe_example("morey_conditions", "morey_exp1.txt")
    names = ["person", "block", "trial", "condition", "set", "target", "response", "correct", "ms"]
    table = pd.read_csv(DATA_DIRECTORY / "morey_exp1.txt", sep=r"\s+", names=names)
    table["is_late"] = table.groupby("person").cumcount() >= 400
    table = table[table.response != "rsp13"]
    table["correct"] = table.target.str[4:] == table.response.str[3:]
    accuracy = table.pivot_table("correct", ["condition", "person"], "is_late")
    expected = accuracy.groupby("condition").mean().to_numpy().ravel()
    assert get_statistic(result, "accuracy") == pytest.approx(expected)
    change = accuracy.diff(axis=1)[True]
    contrast = find_contrast(result, "(condition: cond2 − cond0) × (half: second − first)")
    expected = compute_welch_interval(change["cond2"], change["cond0"])
    assert (contrast.low, contrast.high) == pytest.approx(expected)


def test_carr_test_accuracy_and_its_contrasts():
    result = describe_example("carr_conditions", "carr_angle_size.csv")
    table = pd.read_csv(DATA_DIRECTORY / "carr_angle_size.csv").query("phase == 'test'")
    accuracy = (table.target == table.response).groupby([table.condition, table.subject]).mean()
    expected = accuracy.groupby("condition").mean().tolist()
    assert get_statistic(result, "accuracy_test") == pytest.approx(expected)
    for first, second in (("angle", "both"), ("angle", "size"), ("both", "size")):
        contrast = find_contrast(result, f"condition: {second} − {first}", "accuracy_test")
        expected = compute_welch_interval(accuracy[second], accuracy[first])
        assert (contrast.low, contrast.high) == pytest.approx(expected)


@pytest.mark.slow
def test_lewandowsky_curves_count_the_padding_after_criterion_as_correct():
    result = describe_example("lewandowsky", "lewan11tld.rda")
    (table,) = rdata.read_rda(DATA_DIRECTORY / "lewan11tld.rda").values()
    table["block"] = table.groupby(["subj", "type"]).cumcount() // 16
    table["correct"] = (table.RT.isna() | (table.resp == table.logcat)).astype(float)
    curves = [group.curves["accuracy_by_block"].values for group in result.groups]
    np.testing.assert_allclose(curves, table.pivot_table("correct", "type", "block"))
    assert curves[0][-1] == pytest.approx(0.99, abs=0.01)
    accuracy = table.pivot_table("correct", "subj", "type").to_numpy()
    contrast = find_contrast(result, "type: 6 − 1", "accuracy_carried_forward")
    expected = DescrStatsW(accuracy[:, 5] - accuracy[:, 0]).tconfint_mean()
    assert (contrast.low, contrast.high) == pytest.approx(expected)
