"""`observe` on several problems per participant, with its ANOVAs against statsmodels."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM, anova_lm

import catfit
from catfit.analyses.observe.anova import run_anova
from catfit.errors import InputError

DATA = {"columns": {"problem": "rule"}}
OBSERVER_TRIALS = 24  # the feature names the category, so only the first block has guesses


def build_design(group_sizes=(3, 5)):
    """Return a row per participant and cell of two within-participant factors, with a value `y`."""
    groups = np.repeat(list("ghi")[: len(group_sizes)], group_sizes)
    rows = [
        (f"p{participant_index}", group, rule, load)
        for (participant_index, group), rule, load in product(enumerate(groups), "abc", "xy")
    ]
    design = pd.DataFrame(rows, columns=["participant", "group", "rule", "load"])
    noise = np.random.default_rng(0).normal(size=len(design))
    return design.assign(y=noise * np.where(design.rule == "c", 3, 1) + (design.rule == "b"))


def compute_effects(design, factors):
    levels = {name: design[name].tolist() for name in factors}
    effects = run_anova("y", design.y.to_numpy(), design.participant.tolist(), levels)
    return {effect.effect: effect for effect in effects}


def get_f_test_values(effect):
    return [effect.f, effect.df, effect.residual_df, effect.p]


def test_repeated_measures_anova_equals_statsmodels():
    design = build_design()
    expected = AnovaRM(design, "y", "participant", ["rule", "load"]).fit().anova_table
    effects = compute_effects(design, ["rule", "load"])
    assert list(effects) == ["rule", "load", "rule × load"]
    np.testing.assert_allclose(list(map(get_f_test_values, effects.values())), expected)


@pytest.mark.parametrize("group_sizes", [(4, 4), (3, 5, 7)])
def test_mixed_anova_equals_statsmodels(group_sizes):
    design = build_design(group_sizes)
    effects = compute_effects(design, ["group", "rule"])
    cells = design.groupby(["participant", "group", "rule"], as_index=False).y.mean()
    participant_means = cells.groupby(["participant", "group"], as_index=False).y.mean()
    between = anova_lm(ols("y ~ group", participant_means).fit())
    assert [effects["group"].f, effects["group"].p] == pytest.approx(between.iloc[0, -2:].tolist())
    is_reference = (cells.group == "g") | (cells.rule == "a")
    cells["interaction"] = (cells.group + cells.rule).mask(is_reference, "")
    formulas = ("participant", "participant + rule", "participant + rule + interaction")
    regressions = [ols(f"y ~ {formula}", cells).fit() for formula in formulas]
    within = anova_lm(*regressions)
    for name, (_, row) in zip(("rule", "group × rule"), within[1:].iterrows(), strict=True):
        degrees_of_freedom = row.df_diff, regressions[-1].df_resid
        assert get_f_test_values(effects[name]) == pytest.approx(
            [row.F, *degrees_of_freedom, stats.f.sf(row.F, *degrees_of_freedom)]
        )


def test_sphericity_correction_equals_the_double_centred_formula():
    design = build_design()
    covariance = design.pivot_table("y", "participant", "rule").cov().to_numpy()
    centring = np.eye(3) - 1 / 3
    eigenvalues = np.linalg.eigvalsh(centring @ covariance @ centring)
    epsilon = eigenvalues.sum() ** 2 / (2 * np.square(eigenvalues).sum())
    effect = compute_effects(design, ["rule"])["rule"]
    assert effect.epsilon == pytest.approx(epsilon)
    assert effect.corrected_p == pytest.approx(stats.f.sf(effect.f, 2 * epsilon, 14 * epsilon))


def test_participant_without_a_value_in_one_cell_is_excluded():
    design = build_design()
    design.loc[0, "y"] = np.nan
    effects = compute_effects(design, ["rule", "load"])
    assert effects == compute_effects(design[design.participant != "p0"], ["rule", "load"])
    assert effects["rule"].participants == 7


def test_effect_without_residual_variance_is_omitted():
    design = build_design()
    design["y"] = design.groupby("participant").y.transform("mean") + (design.rule == "b")
    assert list(compute_effects(design, ["group", "rule"])) == ["group"]


def build_trials():
    """Return the trials, and each problem's trials to criterion as `y`.

    The problem b reverses the categories, so an observer that is not reset fails on it.
    """
    design = build_design().query("load == 'x'").drop(columns="load").reset_index(drop=True)
    design["y"] = 16 + 8 * np.random.default_rng(1).integers(1, 6, len(design))
    design["age"] = 20 + design.index // 3
    table = design.loc[design.index.repeat(design.y)]
    trial = table.groupby(level=0).cumcount()
    target = (trial % 2) ^ (table.rule == "b").astype(int)
    response = target.where(trial >= table.y - 16, 1 - target)
    return table.assign(trial=trial, shape=trial % 2, target=target, response=response), design


def observe_trials(table, data=None, observer=None, **arguments):
    study = {"data": DATA | (data or {}), "observer": {"features": ["shape"], **(observer or {})}}
    return catfit.observe(study, data=table, **arguments)


def test_each_problem_is_analysed_with_a_reset_observer():
    table, design = build_trials()
    rows = observe_trials(table).participants
    actual = [[row.participant, row.problem, row.human_trials] for row in rows]
    assert actual == design[["participant", "rule", "y"]].to_numpy().tolist()
    assert {row.observer_trials for row in rows} == {OBSERVER_TRIALS}


def test_problems_are_the_default_conditions():
    table, design = build_trials()
    result = observe_trials(table)
    means = {cell.condition["rule"]: cell.human.mean for cell in result.conditions}
    assert means == pytest.approx(design.groupby("rule").y.mean().to_dict())
    expected = AnovaRM(design, "y", "participant", ["rule"]).fit().anova_table
    assert get_f_test_values(result.anova[0]) == pytest.approx(expected.iloc[0].tolist())


def test_problems_in_one_condition_count_as_one_participant():
    table, design = build_trials()
    result = observe_trials(table, by=["group"])
    participant_means = design.groupby(["group", "participant"]).y.mean()
    assert [cell.participants for cell in result.conditions] == [3, 5]
    errors = [cell.human.standard_error for cell in result.conditions]
    assert errors == pytest.approx(participant_means.groupby("group").sem().tolist())
    assert result.anova[0].f == pytest.approx(
        stats.f_oneway(participant_means["g"], participant_means["h"]).statistic
    )
    assert result.get_metrics()["participants"] == 8


def test_findings_count_participants():
    table, _ = build_trials()
    table.loc[(table.participant == "p0") & (table.rule != "a"), "response"] = 0
    findings = " ".join(observe_trials(table).findings)
    assert "1 participants (on 2 of all 24 problems) had not reached criterion" in findings
    assert "trials to criterion has only the 7 of 8 participants" in findings


def test_data_by_equals_observer_by():
    table, by = build_trials()[0], {"by": ["group", "rule"]}
    actual, expected = observe_trials(table, data=by), observe_trials(table, observer=by)
    assert actual.model_dump() == expected.model_dump()


def test_by_argument_overrides_data_by():
    result = observe_trials(build_trials()[0], data={"by": ["half"]}, by=["group"])
    assert [cell.condition for cell in result.conditions] == [{"group": "g"}, {"group": "h"}]


@pytest.mark.parametrize(
    ("data", "observer", "message"),
    [
        ({"by": "group"}, {"by": "rule"}, r"data\.by .* and observer\.by .* differ"),
        ({"by": "half"}, {}, "cannot be split by 'half'"),
        ({"by": "shape"}, {}, 'set problem = "shape"'),
    ],
)
def test_invalid_conditions_are_rejected(data, observer, message):
    with pytest.raises(InputError, match=message):
        observe_trials(build_trials()[0], data, observer)


def test_tables_include_problem_conditions_and_covariates():
    table, design = build_trials()
    result = observe_trials(table, {"by": ["group", "rule"], "covariates": ["age"]})
    participants = result.table("participants").to_pandas()
    for column in ("participant", "group", "rule", "age"):
        assert participants[column].tolist() == design[column].tolist()
    assert participants.problem.tolist() == design.rule.tolist()
    trials = result.table("trials").to_pandas()
    assert trials.participant.tolist() == table.participant.tolist()
    assert trials.problem.tolist() == table.rule.tolist()


@pytest.mark.slow
def test_stored_run_keeps_problems_covariates_and_corrections(in_process):
    result = observe_trials(build_trials()[0], {"covariates": ["age"]}, out="run")
    stored = catfit.report("run")
    assert (stored.participants, stored.anova) == (result.participants, result.anova)
    assert {"problem", "rule", "age"} <= set(stored.table("participants").column_names)
