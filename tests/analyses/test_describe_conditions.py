"""Statistics by condition and their contrasts, against pandas and statsmodels."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

import catfit
from catfit.analyses.describe.figures import build_figures
from catfit.analyses.describe.result import DescriptionResult
from catfit.cli import trial_commands
from catfit.errors import InputError
from catfit.reporting.contrasts import contrast_means


def simulate_experiment(seed=0, group_sizes=(12, 20), trial_count=60):
    """Return a null experiment: `group` varies between people, and `cue` from trial to trial.

    People differ in accuracy, in their effect of `cue`, and in their sequence effect.
    """
    rng, person_count = np.random.default_rng(seed), sum(group_sizes)
    shape = person_count, trial_count
    target, cue = rng.integers(1, 4, shape), rng.integers(0, 2, shape)
    stimulus = target + rng.random(shape)
    sd, cue_effect = rng.lognormal(-0.7, 0.3, (person_count, 1)), rng.normal(0, 0.3, person_count)
    noise = rng.normal(0, sd * np.exp(cue_effect[:, None] * (cue - 0.5)))
    sequence_effect = rng.normal(0.1, 0.1, (person_count, 1)) * (
        np.roll(target, 1, axis=1) - target
    )
    person, trial = np.indices(shape)
    columns = {
        "participant": person,
        "trial": trial,
        "block": trial // 20,
        "group": np.repeat(list("abc")[: len(group_sizes)], group_sizes)[person],
        "cue": cue,
        "age": 20 + person,
        "target": target,
        "stimulus": stimulus,
        "response": np.clip(np.floor(stimulus + noise + sequence_effect), 1, 3).astype(int),
        "ms": rng.lognormal(6 + rng.normal(0, 0.2, (person_count, 1)), 0.3, shape),
    }
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    return table.assign(correct=table.response == table.target)


def describe_table(table, by, task="categorization", statistics=None, out=None, **settings):
    data = {"columns": {"response_time": "ms"}, **settings}
    data |= {"borders": [1, 2, 3, 4]} if task == "classification" else {}
    study = {"task": task, "data": data, "statistics": statistics or {}}
    return catfit.describe(study, data=table, by=by, out=out)


def find_contrast(result, label, statistic="accuracy"):
    (contrast,) = (c for c in result.contrasts if (c.label, c.statistic) == (label, statistic))
    return contrast


def compute_welch_interval(first, second):
    return CompareMeans.from_data(first, second).tconfint_diff(usevar="unequal")


@pytest.fixture(scope="module")
def table():
    return simulate_experiment()


@pytest.fixture(scope="module")
def result(table):
    return describe_table(table, ["group", "cue"], covariates=["age"])


@pytest.fixture(scope="module")
def accuracy(table):
    """By group and person, with a column for each cue."""
    return table.pivot_table("correct", ["group", "participant"], "cue")


@pytest.mark.parametrize(("name", "column"), [("accuracy", "correct"), ("response_time", "ms")])
def test_group_statistic_is_the_mean_over_people(table, result, name, column):
    means = table.groupby(["group", "cue", "participant"])[column].mean().groupby(["group", "cue"])
    assert [group.statistics[name] for group in result.groups] == pytest.approx(list(means.mean()))
    errors = [group.standard_errors[name] for group in result.groups]
    assert errors == pytest.approx(list(means.sem()))


def test_curves_pool_the_trials_of_each_cell_and_block(table, result):
    columns = {"accuracy": table.correct, "response_time": table.ms}
    columns["response_time_correct"] = table.ms.where(table.correct)
    expected = pd.DataFrame(columns).groupby([table.group, table.cue, table.block]).mean()
    blocks = result.table("groups_blocks").to_pandas()
    np.testing.assert_allclose(blocks[list(columns)], expected)


def test_missing_response_time_is_ignored(table):
    table = table.assign(ms=table.ms.where(table.trial % 3 > 0))
    statistics = describe_table(table, None).overall.statistics
    assert statistics["response_time"] == pytest.approx(table.ms.mean())


def test_contrast_between_people_is_welchs_interval(result, accuracy):
    contrast = find_contrast(result, "group: b − a at cue=1")
    expected = compute_welch_interval(accuracy[1]["b"], accuracy[1]["a"])
    assert (contrast.low, contrast.high) == pytest.approx(expected)
    assert contrast.design == "between"


def test_contrast_within_people_is_the_paired_interval(result, accuracy):
    contrast = find_contrast(result, "cue: 1 − 0 at group=a")
    expected = DescrStatsW((accuracy[1] - accuracy[0])["a"])
    assert (contrast.low, contrast.high) == pytest.approx(expected.tconfint_mean())
    assert contrast.p_value == pytest.approx(expected.ttest_mean()[1])
    assert contrast.design == "within"


def test_main_effect_compares_each_persons_mean_over_the_other_column(result, accuracy):
    contrast, means = find_contrast(result, "group: b − a"), accuracy.mean(axis=1)
    expected = compute_welch_interval(means["b"], means["a"])
    assert (contrast.low, contrast.high) == pytest.approx(expected)
    assert contrast.design == "between"


def test_interaction_compares_each_persons_difference(result, accuracy):
    contrast = find_contrast(result, "(group: b − a) × (cue: 1 − 0)")
    effects = accuracy[1] - accuracy[0]
    expected = compute_welch_interval(effects["b"], effects["a"])
    assert (contrast.low, contrast.high) == pytest.approx(expected)
    assert contrast.design == "mixed"


def test_problems_of_one_person_are_paired(table, accuracy):
    table = table.assign(trial=table.groupby(["participant", "cue"]).cumcount(), block=1)
    result = describe_table(table, "cue", columns={"problem": "cue"})
    contrast = find_contrast(result, "cue: 1 − 0")
    expected = DescrStatsW(accuracy[1] - accuracy[0]).tconfint_mean()
    assert (contrast.low, contrast.high) == pytest.approx(expected)
    assert result.overall.participants == 32


def test_contrast_of_means_ignores_undefined_values(accuracy):
    values, cells = accuracy[0].to_numpy(copy=True), np.repeat([0, 1], [12, 20])
    values[0] = np.nan
    (contrast,) = contrast_means([{"g": "a"}, {"g": "b"}], cells, np.arange(32), {"x": values})
    expected = compute_welch_interval(values[12:], values[1:12])
    assert (contrast.low, contrast.high) == pytest.approx(expected)


def test_more_people_than_jackknife_units_give_nearly_the_paired_error():
    table = simulate_experiment(group_sizes=(1500, 900), trial_count=20)
    accuracy = table.pivot_table("correct", "participant", "cue")
    contrast = find_contrast(describe_table(table, "cue"), "cue: 1 − 0")
    assert contrast.estimate == pytest.approx((accuracy[1] - accuracy[0]).mean())
    assert contrast.standard_error == pytest.approx((accuracy[1] - accuracy[0]).sem(), rel=0.08)


def test_cell_with_one_person_has_a_difference_but_no_interval():
    result = describe_table(simulate_experiment(group_sizes=(1, 5)), "group")
    contrast = find_contrast(result, "group: b − a")
    assert contrast.estimate is not None
    assert (contrast.low, result.groups[0].standard_errors["accuracy"]) == (None, None)


def test_absent_cell_leaves_only_the_contrasts_that_exist(table):
    table = table.assign(cue=table.cue.where(table.group == "a", 0))
    contrasts = describe_table(table, ["group", "cue"]).contrasts
    weights = {c.label: c.weights for c in contrasts if c.statistic == "accuracy"}
    assert weights == {
        "group: b − a": {0: -1, 2: 1},
        "cue: 1 − 0": {0: -1, 1: 1},
        "cue: 1 − 0 at group=a": {0: -1, 1: 1},
        "group: b − a at cue=0": {0: -1, 2: 1},
    }


@pytest.mark.parametrize("column", ["group", "cue"])
def test_sequence_statistics_are_those_of_the_cells_trials_alone(table, column):
    group = describe_table(table, column, "classification").groups[1]
    is_in_cell = table[column].astype(str) == group.levels[column]
    cell_result = describe_table(
        table.assign(response=table.response.where(is_in_cell)), None, "classification"
    )
    expected = {
        name: value for name, value in cell_result.statistics.items() if "shuffled" not in name
    }
    assert {name: group.statistics[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(
        group.curves["push_table"].values, cell_result.curves["push_table"].values
    )


def test_users_statistic_receives_the_cells_trials_at_their_positions(table, tmp_path):
    (tmp_path / "early.py").write_text(
        "import numpy as np\ndef early(trials): return np.nanmean(trials.correct[:, :30], axis=1)"
    )
    result = describe_table(table, "cue", statistics={"early": "early.py:early"})
    expected = table[table.trial < 30].pivot_table("correct", "participant", "cue").mean()
    assert [group.statistics["early"] for group in result.groups] == pytest.approx(list(expected))


def test_users_statistic_reads_an_extra_column_in_each_cell(table, tmp_path):
    (tmp_path / "slowest.py").write_text(
        "import numpy as np\ndef slowest(trials): return np.nanmax(trials.extra['ms'], axis=1)"
    )
    statistics = {"slowest": "slowest.py:slowest"}
    result = describe_table(table, "cue", "classification", statistics, extra=["ms"])
    expected = list(table.pivot_table("ms", "participant", "cue", "max").mean())
    assert [group.statistics["slowest"] for group in result.groups] == pytest.approx(expected)


def test_conditions_leave_the_statistics_of_all_trials_unchanged(table, result):
    ungrouped = describe_table(table, None)
    assert (ungrouped.groups, ungrouped.contrasts) == ([], [])
    assert (ungrouped.statistics, ungrouped.standard_errors) == (
        result.statistics,
        result.standard_errors,
    )


def test_participants_table_includes_conditions_and_covariates(table, result):
    rows = result.table("participants").to_pandas()
    expected = table.groupby(["participant", "group", "age", "cue"]).correct.mean().reset_index()
    assert rows.cue.tolist() == expected.cue.astype(str).tolist()
    assert rows.group.tolist() == expected.group.tolist()
    np.testing.assert_allclose(rows[["age", "accuracy"]], expected[["age", "correct"]])


def test_condition_named_like_a_result_column_is_kept(table):
    blocks = describe_table(table, "block").table("groups_blocks").to_pandas().dropna()
    assert (blocks.data_block.tolist(), blocks.block.tolist()) == (["0", "1", "2"], [1, 2, 3])


def test_unknown_condition_is_rejected(table):
    with pytest.raises(InputError, match="grup"):
        describe_table(table, "grup")


def test_json_has_groups_and_contrasts(table, capsys):
    table.to_csv("trials.csv", index=False)
    trial_commands.describe("trials.csv", task="categorization", by="group, cue", as_json=True)
    text = capsys.readouterr().out
    summary = json.loads(text)
    assert summary["groups"][1]["levels"] == {"group": "a", "cue": "1"}
    assert summary["statistics"].keys() < summary["groups"][1]["statistics"].keys()
    assert DescriptionResult.model_validate_json(text).contrasts[0].weights[0] == -0.5


def test_report_states_that_contrasts_are_uncorrected(result):
    (contrasts,) = (t for t in result.build_document().tables if t.title == "Contrasts of accuracy")
    assert "not corrected for multiple comparisons" in contrasts.note


def test_figure_shows_the_users_labels_as_text(table):
    result = describe_table(table.assign(group=table.group.map({"a": "$5$", "b": "<b>"})), "group")
    figures = {figure.name: figure for figure in build_figures(result)}
    svg = figures["learning_curves_by_condition"].render(["svg"])["svg"].decode()
    assert "group=$5$" in svg
    assert "group=&lt;b&gt;" in svg


@pytest.mark.slow
@pytest.mark.usefixtures("in_process")
def test_overwriting_a_run_removes_its_tables_by_condition(table, tmp_path):
    stored = describe_table(table, "group", "classification", out="run")
    assert {"groups", "groups_push_table", "contrasts", "participants"} <= set(stored.tables)
    figure_names = {path.stem for path in (tmp_path / "run/figures").iterdir()}
    assert {"push_table_group_2", "psychometric_function", "response_times"} <= figure_names
    catfit.describe(table, task="categorization", out="run", overwrite=True)
    names = {path.stem for path in (tmp_path / "run").glob("*.parquet")}
    assert names == {"statistics", "accuracy_by_block", "blocks", "participants", "trial_means"}


@cache
def compute_null_coverage():
    """Return, by statistic and contrast, the proportion of 1,000 intervals that cover zero."""
    rows = [
        (contrast.statistic, contrast.label, contrast.low <= 0 <= contrast.high)
        for seed in range(1000)
        for contrast in describe_table(simulate_experiment(seed), ["group", "cue"]).contrasts
    ]
    table = pd.DataFrame(rows, columns=["statistic", "label", "is_covered"])
    return table.groupby(["statistic", "label"]).is_covered.mean()


@pytest.mark.slow
@pytest.mark.parametrize("statistic", ["accuracy", "accuracy_last_block", "response_time"])
@pytest.mark.parametrize(
    "label", ["group: b − a", "cue: 1 − 0 at group=a", "(group: b − a) × (cue: 1 − 0)"]
)
def test_null_intervals_cover_zero_at_their_level(statistic, label):
    assert 0.93 <= compute_null_coverage()[statistic, label] <= 0.97
