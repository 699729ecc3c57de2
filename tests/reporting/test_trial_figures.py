"""The means plotted in trial figures match pandas, for a table that is read in batches."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import catfit
from catfit.data.labels import get_natural_sort_key
from catfit.reporting.trial_figures import build_trial_figures
from catfit.reporting.trial_means import TrialMeans, TrialSource, compute_trial_means
from tests.fitting.prediction_data import LABELS, build_study, draw_table


def predict(task, participant_count=4):
    table = draw_table(task, participant_count)
    table.loc[3, "response"] = None
    return catfit.predict(build_study(task, by=["group"]), data=table).table().to_pandas()


def build_source(rows, categories=LABELS):
    table = pa.Table.from_pandas(rows, preserve_index=False)
    return TrialSource(
        read_tables=lambda: (table.slice(first, 70) for first in range(0, len(table), 70)),
        categories=categories,
        conditions=["group"],
        sort_key=get_natural_sort_key,
    )


def get_figures(source):
    return {figure.name: figure for figure in build_trial_figures(compute_trial_means(source))}


def test_learning_curves_by_condition_and_block():
    rows = predict("classification")
    groups = rows[rows.scored].astype({"correct": float}).groupby(["group", "block"])
    means = compute_trial_means(build_source(rows)).by_block
    assert_allclose(means, groups[["correct", "predicted_accuracy"]].mean())


def test_confusions_have_a_row_for_each_target():
    rows = predict("classification")
    big = rows[rows.scored & (rows.target == "big")]
    actual = compute_trial_means(build_source(rows)).by_target.loc[("", 2)]
    assert_allclose(actual["people"], [(big.response == label).mean() for label in LABELS])
    assert_allclose(actual["model"], big.filter(like="probability_").mean())


def test_continuous_stimuli_are_binned():
    rows = predict("classification")
    low, high = rows.stimulus[rows.scored].agg(["min", "max"])
    in_bin = rows[rows.scored & (rows.group == "old") & (rows.stimulus <= low + (high - low) / 20)]
    means = compute_trial_means(build_source(rows)).by_stimulus.loc["group=old"]
    assert means.index[0] == pytest.approx(in_bin.stimulus.mean())
    assert means["model", 0].iloc[0] == pytest.approx(in_bin.probability_tiny.mean())


def test_predicted_variance_includes_that_of_the_predicted_means():
    rows = predict("production")
    cell = rows[rows.scored & (rows.group == "old") & (rows.target == "small")]
    actual = compute_trial_means(build_source(rows)).by_target.loc[("group=old", 1)]["model"]
    expected = cell.predicted_mean.var(ddof=0) + (cell.predicted_sd**2).mean()
    assert actual["square"] - actual["mean"] ** 2 == pytest.approx(expected)


def test_trials_without_a_prediction_are_excluded_for_people_too():
    rows = predict("production")
    rows.loc[rows.group == "old", ["predicted_mean", "predicted_sd"]] = np.nan
    assert list(compute_trial_means(build_source(rows)).by_block.index.unique(0)) == ["group=young"]


def test_caption_states_the_participant_limit():
    source = build_source(predict("production", 26))
    assert len(compute_trial_means(source).by_sequence.index.unique(0)) == 24
    assert "first 24" in get_figures(source)["accuracy_by_participant"].caption


@pytest.mark.parametrize("stimulus_column", ["stimulus", "target"])
def test_means_round_trip_through_a_table(stimulus_column):
    rows = predict("classification")
    expected = compute_trial_means(build_source(rows.assign(stimulus=rows[stimulus_column])))
    actual = TrialMeans.from_table(expected.to_table())
    assert actual[4:] == expected[4:]
    for frame, expected_frame in zip(actual[:4], expected[:4], strict=True):
        assert list(frame.index) == list(expected_frame.index)
        assert frame.to_dict() == expected_frame.to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize(
    ("task", "has_items", "names"),
    [
        ("classification", False, ["confusion_matrix", "psychometric_function"]),
        ("classification", True, ["confusion_matrix", "responses_by_item"]),
        ("production", False, ["response_against_target"]),
    ],
)
def test_figures_show_labels_as_text(task, has_items, names, has_model):
    rows = predict(task).replace("tiny", "$x^$").rename(columns=lambda n: n.replace("tiny", "$x^$"))
    rows = rows if has_model else rows.loc[:, :"scored"]
    rows = rows.assign(stimulus=rows.target) if has_items else rows
    figures = get_figures(build_source(rows, ["$x^$", *LABELS[1:]]))
    assert list(figures) == ["learning_curves_by_condition", *names, "accuracy_by_participant"]
    for name in names:
        svg = figures[name].render(["svg"])["svg"].decode()
        assert "$x^$</text>" in svg
        assert (">model</text>" in svg) == has_model
