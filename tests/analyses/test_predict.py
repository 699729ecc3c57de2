"""`predict` gives one row for each row of the user's table, with its labels and units."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from typer.testing import CliRunner

import catfit
from catfit.cli.main import app
from catfit.config.data import Data
from catfit.data import trial_table
from catfit.data.units import InvertibleAxis
from tests.fitting.prediction_data import (
    BORDERS,
    FEATURE_STUDY,
    LABELS,
    TRIAL_KEYS,
    build_study,
    draw_feature_table,
    draw_table,
)

parametrize_task = pytest.mark.parametrize("task", ["classification", "production"])


def predict(task, table, fixed=None, **data):
    fixed = {"lapse": 0.05, **(fixed or {})}
    return catfit.predict(build_study(task, **data), data=table, fixed=fixed).table().to_pandas()


def get_response_probabilities(rows):
    return [row[f"probability_{row['response']}"] for _, row in rows.iterrows()]


@parametrize_task
def test_rows_have_the_values_of_the_file_and_omit_gaps(task):
    table = draw_table(task).drop(columns="age")
    rows = predict(task, table.sample(frac=1, random_state=0), by=["group"])
    assert rows[table.columns].to_dict("list") == table.to_dict("list")


def test_trials_are_numbered_from_one_without_a_trial_column():
    table = draw_table("classification").drop(columns=["trial", "block"])
    table["is_kept"] = np.arange(200) % 50 != 7
    rows = predict("classification", table[table.is_kept], columns={"trial": ""}, block_size=7)
    assert rows.trial.tolist() == 4 * list(range(1, 50))
    assert rows.block.tolist() == ((rows.trial + 6) // 7).tolist()


def test_problem_and_session_identify_a_row():
    table = draw_table("classification").assign(day=np.tile(np.repeat([3, 8], 25), 4))
    table["participant"] = np.repeat(["a", "b"], 100)
    rows = predict("classification", table, columns={"problem": "group", "session": "day"})
    joined = rows.merge(
        table.rename(columns={"group": "problem", "day": "session"}),
        on=[*TRIAL_KEYS, "problem", "session", "stimulus"],
        validate="one_to_one",
    )
    assert len(joined) == 200


def test_probability_of_the_response_is_that_of_its_label():
    rows = predict("classification", draw_table("classification"))
    assert_allclose(np.log(get_response_probabilities(rows)), rows.log_probability, atol=1e-12)


def test_probabilities_follow_the_labels_of_each_stimulus_set():
    table = draw_table("classification")
    expected = predict("classification", table)
    is_reversed, reversed_labels = (
        table.group == "old",
        dict(zip(LABELS, LABELS[::-1], strict=True)),
    )
    for name in ("target", "response"):
        table.loc[is_reversed, name] = table[name].map(reversed_labels)
    categories = {"young": LABELS, "old": LABELS[::-1]}
    rows = predict("classification", table, categories=categories, columns={"set": "group"})
    assert rows.response.tolist() == table.response.tolist()
    assert_allclose(get_response_probabilities(rows), np.exp(expected.log_probability))


def test_missing_response_is_predicted_but_not_scored():
    table = draw_table("classification")
    table.loc[5, "response"] = None
    row = predict("classification", table).loc[5]
    assert (row.scored, pd.isna(row.response), np.isnan(row.log_probability)) == (False, True, True)
    assert row.filter(like="probability_").sum() == pytest.approx(1)


def test_transfer_item_has_no_target():
    table = draw_table("classification").assign(stage="train")
    table.loc[9, ["target", "stage"]] = None, "test"
    row = predict("classification", table, no_feedback={"stage": "test"}).loc[9]
    assert row[["target", "correct", "predicted_accuracy"]].isna().all()
    assert row.log_probability < 0


def test_practice_may_have_out_of_bounds_targets():
    path = Path(__file__).parents[1] / "stored/inputs/production.csv"
    rows = catfit.predict(path, model="kfu-local", task="production").table().to_pandas()
    assert rows.target.astype(int).tolist() == pd.read_csv(path).target.tolist()


def test_mean_and_sd_are_in_the_units_of_the_responses():
    rows = predict("production", draw_table("production"), {"lapse": 0}, resolution=0.01)
    density = stats.norm.pdf(rows.response, rows.predicted_mean, rows.predicted_sd)
    assert_allclose(np.log(0.01 * density), rows.log_probability, atol=1e-4)


def test_production_accuracy_is_the_probability_of_the_target_category():
    rows = predict("production", draw_table("production"))
    low = 100 + 50 * rows.target.map(LABELS.index)
    normal = stats.norm(rows.predicted_mean, rows.predicted_sd)
    assert_allclose(
        rows.predicted_accuracy, 0.95 * (normal.cdf(low + 50) - normal.cdf(low)) + 0.05 / 6
    )


def test_production_accuracy_counts_the_choices_in_the_target_category():
    table = draw_table("production")
    table["response"] = 110 + 50 * table.target.map(LABELS.index)
    rows = predict("production", table, choices=[110, 160, 210, 260])
    assert_allclose(rows.predicted_accuracy, np.exp(rows.log_probability))


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize(("mean", "sd"), [(2.3, 0.8), (0.2, 0.3), (3.0, 0.01)])
def test_moments_on_a_non_uniform_axis_match_quadrature(scale, mean, sd):
    borders = np.array([10, 12, 30, 35.0])
    axis = InvertibleAxis(Data(borders=borders.tolist(), scale=scale), "", 3, None)
    knots = np.log(borders) if scale == "log" else borders
    extended_knots = [
        knots[0] - 100 * np.diff(knots)[0],
        *knots,
        knots[-1] + 100 * np.diff(knots)[-1],
    ]
    z = np.linspace(-10, 10, 200_001)
    values = np.interp(mean + sd * z, [-99, 1, 2, 3, 4, 104], extended_knots)
    values = np.exp(values) if scale == "log" else values
    expected_mean = integrate.trapezoid(values * stats.norm.pdf(z), z)
    variance = integrate.trapezoid((values - expected_mean) ** 2 * stats.norm.pdf(z), z)
    actual = axis.convert_moments(np.array([mean]), np.array([sd]))
    assert_allclose(np.ravel(actual), [expected_mean, variance**0.5], rtol=1e-6)


@pytest.mark.parametrize(
    ("scale", "borders", "values"),
    [
        ("linear", [-0.3, 0.1, 7], [-5.55, -0.3, 0, 0.07, 12345.678]),
        ("log", [1e-9, 1, 1e9], [1.2345e-10, 0.3, 1000, 7.77e9]),
    ],
)
def test_values_are_recovered_exactly_from_positions(scale, borders, values):
    axis = InvertibleAxis(Data(borders=borders, scale=scale), "", 2, None)
    assert axis.to_values(axis.to_positions(np.array(values))).tolist() == values


def test_stimulus_of_discrete_features_lists_their_labels():
    table = draw_feature_table()
    rows = catfit.predict(FEATURE_STUDY, data=table).table()
    assert rows["stimulus"].to_pylist() == (table["shape"] + " / " + table["size"]).tolist()


@pytest.mark.parametrize(
    ("key", "name"), [("by", "held_out"), ("by", "lapse"), ("covariates", "bic")]
)
def test_fit_rejects_a_conflicting_name_before_it_searches(key, name):
    table = draw_table("production").rename(columns={"group": name})
    with pytest.raises(catfit.InputError, match=f"'{name}' conflicts with the column"):
        catfit.load_study(build_study("production", **{key: [name]}), data=table)


def test_last_blocks_are_held_out():
    study = build_study("production") | {"likelihood": {"held_out_blocks": 2}}
    result = catfit.predict(study, data=draw_table("production"))
    rows = result.table().to_pandas()
    assert rows.held_out.tolist() == (rows.block >= 40).tolist()
    assert result.held_out_log_likelihood == pytest.approx(
        rows.log_probability[rows.held_out].sum()
    )


def test_particle_estimates_do_not_depend_on_the_batch_size(monkeypatch):
    arguments = {"data": draw_feature_table(), "fixed": {"attention": 0.6, "lapse": 0.1}}
    expected = catfit.predict(FEATURE_STUDY, **arguments).table()
    monkeypatch.setattr(trial_table, "BATCH_TRIAL_COUNT", 30)
    actual = catfit.predict(FEATURE_STUDY, **arguments).table()
    assert actual["trial"].num_chunks == 3
    assert actual.equals(expected)


@pytest.mark.parametrize("name", ["held_out", "probability_tiny", "correct", "number"])
def test_condition_named_like_a_column_is_rejected(name):
    table = draw_table("classification").rename(columns={"group": name})
    with pytest.raises(catfit.InputError, match=f"condition '{name}' conflicts with the column"):
        predict("classification", table, by=[name])


def test_block_column_may_be_a_condition():
    rows = predict("classification", draw_table("classification"), by=["block"])
    assert sorted(set(rows.block)) == [10, 20, 30, 40, 50]


def test_existing_file_is_kept_without_overwrite():
    Path("out.csv").write_text("mine")
    with pytest.raises(catfit.InputError, match="exists already"):
        catfit.predict(build_study("production"), data=draw_table("production"), out="out.csv")
    assert Path("out.csv").read_text() == "mine"


def test_csv_escapes_formulas_but_not_negative_numbers():
    table = draw_table("production")
    table["participant"] = np.repeat(["=1+1", "-1", "-A1", "+1-2"], 50)
    catfit.predict(build_study("production"), data=table, out="out.csv")
    assert set(pd.read_csv("out.csv").participant) == {"'=1+1", "-1", "'-A1", "'+1-2"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_command_writes_the_table_and_prints_its_totals(suffix):
    draw_table("production").to_csv("trials.csv", index=False)
    Path("study.toml").write_text(f"[data]\ncategories = {LABELS}\nborders = {BORDERS}\n")
    Path(out := f"out.{suffix}").write_text("earlier")
    arguments = "study.toml --data trials.csv --model kfu-local --set lapse=0.2 --overwrite --json"
    output = CliRunner().invoke(app, ["predict", *arguments.split(), "--out", out])
    summary, rows = json.loads(output.stdout), getattr(pd, f"read_{suffix}")(out)
    assert (summary["rows"], summary["trials"], summary["parameters"]["lapse"]) == (200, 160, 0.2)
    assert summary["log_likelihood"] == pytest.approx(rows.log_probability[~rows.held_out].sum())


def test_command_reports_an_impossible_response():
    draw_feature_table().to_csv("trials.csv", index=False)
    Path("study.toml").write_text('[data]\nfile = "trials.csv"\n[observer]\nfeatures = ["shape"]')
    output = CliRunner().invoke(app, ["predict", "study.toml", "--out", "out.csv"])
    assert "minus infinity" in output.stdout
    assert np.isneginf(pd.read_csv("out.csv").log_probability).any()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_participant_count(monkeypatch):
    """Trace NumPy's peak, and sample Arrow's allocations, from when the trials are loaded."""
    from catfit.analyses.predict import run

    def measure_peak(participant_count):
        arrow_bytes = []

        def trace_writing(path, tables, write=run.write_trials):
            baseline = pa.total_allocated_bytes()
            tracemalloc.start()
            write(
                path,
                (arrow_bytes.append(pa.total_allocated_bytes() - baseline) or t for t in tables),
            )

        with monkeypatch.context() as patch:
            patch.setattr(run, "write_trials", trace_writing)
            table = draw_table("classification", participant_count, 500)
            catfit.predict(build_study("classification"), data=table, out=f"{len(table)}.parquet")
        peak = tracemalloc.get_traced_memory()[1] + max(arrow_bytes)
        tracemalloc.stop()
        return peak

    predict("classification", draw_table("classification"))  # loads the kernel
    assert measure_peak(2000) < 1.1 * measure_peak(250)
