"""Plug-ins that read the response and the columns of `data.extra`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.authoring import Model, Parameter, check_model, inlined, where, zeros_like
from catfit.config.reading import read_study
from catfit.errors import InputError
from catfit.models.core.estimates import Replications
from catfit.paradigms.binding import bind_study

RATE, STAKE_WEIGHT, PARTICIPANT_COUNT, TRIAL_COUNT = 0.4, 0.5, 6, 24
DATA = {"extra": ["stake", "reward"], "assumed_practice": 1}


@inlined
def start(state, p, count):
    pass


@inlined
def predict(state, p, count, k):
    return k + 0.5 + state.value[k], zeros_like(p.rate) + 0.1


@inlined
def evidence(state, p, count, k, stimulus):
    return state.value[k] - abs(stimulus - (k + 0.5))


@inlined
def update(state, p, count, feedback):
    outcome = feedback.extra.reward - STAKE_WEIGHT * feedback.extra.stake
    for k in range(count):
        is_chosen = (feedback.response >= k) & (feedback.response < k + 1)
        state.value[k] += where(is_chosen, p.rate * (outcome - state.value[k]), 0)


REINFORCEMENT = Model(
    name="reinforcement",
    parameters=(Parameter("rate", "learning rate", RATE, 0.01, 1),),
    columns=("response", "reward", "stake"),
    state=lambda count: {"value": count},
    start=start,
    predict=predict,
    update=update,
    evidence=evidence,
)


def replay_values(table):
    """Return the values of the categories 0 to 4 before each trial, as shape (trials, 5)."""
    history = []
    for _, trials in table.groupby("participant"):
        values = np.zeros(5)
        for trial in trials.itertuples():
            history.append(values.copy())
            if not np.isnan(trial.response):
                chosen = int(trial.response)
                outcome = trial.reward - STAKE_WEIGHT * trial.stake
                values[chosen] += RATE * (outcome - values[chosen])
    return np.array(history)


@pytest.fixture
def table():
    rng, row_count = np.random.default_rng(0), PARTICIPANT_COUNT * TRIAL_COUNT
    target = rng.integers(1, 4, row_count)
    response = np.where(rng.random(row_count) < 0.7, target, rng.integers(1, 4, row_count))
    return pd.DataFrame(
        {
            "participant": np.repeat(range(PARTICIPANT_COUNT), TRIAL_COUNT),
            "trial": np.tile(range(1, TRIAL_COUNT + 1), PARTICIPANT_COUNT),
            "target": target,
            "stimulus": target + rng.uniform(0.05, 0.95, row_count),
            "response": np.where(np.arange(row_count) % 17 == 5, np.nan, response),
            "reward": rng.random(row_count),
            "stake": rng.integers(0, 3, row_count),
        }
    )


def bind_table(table, data=DATA, model="no-learning", **settings):
    study = read_study({"data": data, **settings}, model=model)
    return bind_study(study, table.sample(frac=1, random_state=0), with_bins=True)


def rewarded_response(trials):
    return np.nanmean(trials.response * trials.extra["reward"], axis=1)


@pytest.mark.slow
def test_likelihood_equals_numpy_replay(table):
    model = bind_table(table, model=REINFORCEMENT).model
    predictions = model.build_likelihood().predict_trials(model.spec.build_candidate({}))
    distances = abs(table.stimulus.to_numpy()[:, None] - [1.5, 2.5, 3.5])
    weights = np.exp(replay_values(table)[:, 1:4] - distances)
    expected = weights / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(predictions.distribution, expected, rtol=1e-6)


@pytest.mark.slow
def test_simulated_learner_reads_its_simulated_response(table):
    model = bind_table(table, model=REINFORCEMENT).model
    replications = Replications(PARTICIPANT_COUNT, 0)
    simulator, candidate = model.build_simulator(), model.spec.build_candidate({})
    (arrays,) = simulator.iter_trial_arrays(candidate, replications)
    order = np.argsort(arrays["participant"])
    response, means = (
        arrays[name][order, -TRIAL_COUNT:].ravel() for name in ("response", "prototype_mean")
    )
    values = replay_values(table.assign(response=response))[range(len(table)), table.target]
    assert (response != table.response).mean() > 0.3
    np.testing.assert_allclose(means, table.target + 0.5 + values, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "production"])
def test_statistic_reads_simulated_responses(table, task):
    if task == "production":
        table = table.assign(response=table.stimulus).drop(columns="stimulus")
    model = bind_table(table, task=task, statistics={"gain": rewarded_response}).model
    simulator, candidate = model.build_simulator(), model.spec.build_candidate({})
    replications = Replications(PARTICIPANT_COUNT, 0)
    (arrays,) = simulator.iter_trial_arrays(candidate, replications)
    rewards = table.reward.to_numpy().reshape(-1, TRIAL_COUNT)[arrays["participant"]]
    expected = np.nanmean(arrays["response"][:, -TRIAL_COUNT:] * rewards, axis=1)
    assert simulator.estimate_by_replication(candidate, replications)["gain"] == pytest.approx(
        expected
    )


@pytest.mark.slow
def test_contract_supplies_declared_columns():
    check_model(REINFORCEMENT, ["classification"], [3])


@pytest.mark.slow
def test_learner_without_columns_unpacks_four_fields():
    @inlined
    def store_exemplar(state, p, count, feedback):
        exemplar, category, _practice, _error = feedback
        state.value[category] = exemplar - (category + 0.5)

    model = replace(REINFORCEMENT, columns=(), update=store_exemplar)
    trials = catfit.simulate(model, replications=1, design={"blocks": 1}).table().to_pandas()
    practice, main = trials.query("phase == 'practice'"), trials.query("phase == 'main'")
    expected = practice[practice.target == main.target.iloc[0]].stimulus.iloc[-1]
    assert main.prototype_mean.iloc[0] == pytest.approx(expected)


def test_undeclared_response_error_suggests_declaring_columns():
    with pytest.raises(InputError, match=r"test_columns.py, line \d+ .*columns=\("):
        catfit.simulate(replace(REINFORCEMENT, columns=()), replications=1)


@pytest.mark.parametrize("task", ["classification", "categorization"])
def test_statistic_reads_human_responses_and_extra_columns(table, task):
    study = {"task": task, "data": {"extra": ["reward"]}, "statistics": {"gain": rewarded_response}}
    expected = (table.response * table.reward).groupby(table.participant).mean().mean()
    assert catfit.describe(study, data=table).statistics["gain"] == pytest.approx(expected)


def test_statistic_unpacks_four_arrays(table):
    def mean_target(trials):
        target, _stimulus, _deviation, _correct = trials
        return np.nanmean(target, axis=1)

    result = catfit.describe({"statistics": {"mean_target": mean_target}}, data=table)
    expected = table.dropna().groupby("participant").target.mean().mean()
    assert result.statistics["mean_target"] == pytest.approx(expected)


def test_extra_column_follows_selected_participants(table):
    trials = bind_table(table).model.select_participants([4, 1]).trials
    expected = pd.concat([table[table.participant == index].reward for index in (4, 1)])
    np.testing.assert_array_equal(trials.extra["reward"], expected)


def test_recoded_variable_is_an_extra_column(table):
    values = {"low": ["0.5"], "high": ["2"]}
    data = {"extra": ["size"], "recode": {"cue": {"into": ["size"], "values": values}}}
    trials = bind_table(table.assign(cue=np.where(table.stake, "high", "low")), data).model.trials
    np.testing.assert_array_equal(trials.extra["size"], np.where(table.stake, 2, 0.5))


@pytest.mark.parametrize(("data", "hash_count"), [({}, 1), (DATA, 2)])
def test_data_hash_covers_column_only_if_listed(table, data, hash_count):
    tables = table, table.assign(reward=table.reward + 1)
    assert len({bind_table(rows, data).study.data.sha256 for rows in tables}) == hash_count


def test_column_absent_from_table_is_rejected(table):
    with pytest.raises(InputError, match=r"no column.*reward"):
        bind_table(table.drop(columns="reward"))


def test_missing_value_is_rejected_with_its_row(table):
    table.loc[3, "reward"] = np.nan
    with pytest.raises(InputError, match="extra column 'reward' has no number in row"):
        bind_table(table)


def test_learner_column_absent_from_study_is_rejected(table):
    with pytest.raises(InputError, match="reinforcement reads the column 'stake'"):
        bind_table(table, {"extra": ["reward"]}, REINFORCEMENT).model.build_likelihood()


def test_learner_column_without_table_is_rejected():
    with pytest.raises(InputError, match="reads the column 'reward', so it needs a table"):
        catfit.simulate(REINFORCEMENT)


def test_statistic_column_absent_from_study_is_rejected(table):
    with pytest.raises(InputError, match=r'extra = \["reward"\]'):
        catfit.describe({"statistics": {"gain": rewarded_response}}, data=table)
