"""Productions that were recorded in coarse steps."""

import numpy as np
import pandas as pd
import pytest

import catfit
from catfit.config.reading import read_study
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from tests.data.support import load_trials

BORDERS = {"small": [10, 20, 40, 80], "large": [30, 45, 90, 120]}


def build_ratings(step=1.0, participant_count=4, trial_count=60, sd=0.5):
    rng = np.random.default_rng(0)
    participant, trial = np.divmod(np.arange(participant_count * trial_count), trial_count)
    target = rng.integers(1, 4, len(participant))
    response = np.round(rng.normal(target + 0.5, sd) / step) * step
    return pd.DataFrame(
        {"participant": participant, "trial": trial, "target": target, "response": response}
    )


def simulate_trials(table, **data):
    study = read_study(model="no-learning", task="production", method="likelihood", data=data)
    model = resolve_study(study, table).model
    candidate = model.spec.build_candidate({"variance": 0.05, "lapse": 0.1})
    simulator, replications = model.build_simulator(), Replications(1, 0)
    columns = next(simulator.iter_trial_tables(candidate, replications))
    return simulator.simulate_responses(candidate, replications), columns


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_simulated_responses_are_rounded_in_the_units_of_the_table(scale):
    table = build_ratings(participant_count=1, trial_count=300)
    table = table.assign(set=np.resize([*BORDERS], 300), response=10 * table.response + 20)
    data = {"borders": BORDERS, "scale": scale}
    continuous_table = table.assign(response=table.response + table.trial / 999)
    exact_responses = simulate_trials(continuous_table, **data)[0].response
    apply_scale, invert_scale = (np.log, np.exp) if scale == "log" else (np.array, np.array)
    values = np.empty(300)
    for name, borders in BORDERS.items():
        is_in_set, scaled_borders = (table.set == name).to_numpy(), apply_scale(borders)
        extended_borders = [
            2 * scaled_borders[0] - scaled_borders[1],
            *scaled_borders,
            2 * scaled_borders[-1] - scaled_borders[-2],
        ]
        values[is_in_set] = invert_scale(
            np.interp(exact_responses[is_in_set], range(6), extended_borders)
        )
    is_inside = (exact_responses > 0) & (exact_responses < 5) & (values > 2.5)
    rounded_table = table.assign(response=np.maximum(np.round(values / 5), 1) * 5)
    expected = load_trials(rounded_table, "production", True, resolution=5, **data).trials

    actual, columns = simulate_trials(table, resolution=5, **data)
    assert is_inside.mean() > 0.9
    np.testing.assert_array_equal(actual.response[is_inside], expected.response[is_inside])
    np.testing.assert_allclose(columns["response"][-300:], actual.response, rtol=1e-6)
    is_interior = is_inside & (values > 7.5)
    np.testing.assert_allclose(actual.bins[is_interior], expected.bins[is_interior])


@pytest.mark.usefixtures("in_process")
@pytest.mark.slow
@pytest.mark.parametrize("method", ["statistics", "likelihood"])
def test_true_model_fits_integer_ratings(method):
    table = build_ratings(participant_count=30, trial_count=400)
    study = {
        "model": "no-learning",
        "task": "production",
        "method": method,
        "search": {"starts": 1},
    }
    pooled = {"likelihood": {"pooled": True}} if method == "likelihood" else {}
    result = catfit.fit(study | pooled, data=table, progress=False)
    assert result.best.parameters["variance"] == pytest.approx(0.25, rel=0.05)
    assert not any("miss" in finding for finding in result.findings)


@pytest.mark.parametrize(
    ("table", "settings", "has_grid", "note"),
    [
        (build_ratings(), {}, True, "in steps of 1, which is taken"),
        (build_ratings(1 / 3).round(2), {}, True, "in steps of 0.33"),
        (build_ratings(), {"resolution": 0.5}, True, None),
        (build_ratings(0.01, 40), {}, False, None),
        (build_ratings(1e-9), {"resolution": 0.5}, False, "the real ones lie between them"),
        (build_ratings().replace({"response": {2: 2.3}}), {}, False, "list them as choices"),
    ],
)
def test_grid_requires_coarse_steps_that_match_the_responses(table, settings, has_grid, note):
    dataset = load_trials(table.assign(block=1), "production", **settings)
    assert bool(dataset.trials.grid) == has_grid
    assert [note in text for text in dataset.report.notes] == ([True] if note else [])


def test_last_block_is_determined_per_participant():
    table = build_ratings(0.001, 20).assign(block=lambda frame: frame.trial // 10)
    table = table[table.trial < 25 + 2 * table.participant]
    last_blocks = table[table.block == table.groupby("participant").block.transform("max")]
    correct = np.floor(table.response) == table.target
    result = catfit.describe(table, task="production")
    assert result.statistics["accuracy_last_block"] == pytest.approx(
        correct[last_blocks.index].mean()
    )
    by_block = correct.groupby(table.block).mean()
    assert result.curves["accuracy_by_block"].values == pytest.approx(by_block.tolist())


@pytest.mark.parametrize("setting", ["resolution", "choices"])
@pytest.mark.parametrize("unit", [0.01, 0.07, 2.54])
def test_response_on_a_border_belongs_to_the_upper_category_in_any_unit(unit, setting):
    table = build_ratings(0.5)
    table = table.assign(response=table.response.clip(0.5, 4.5))
    settings = {"resolution": 5 * unit, "choices": np.round(np.arange(0, 45, 5) * unit, 6).tolist()}
    trials = load_trials(
        table.assign(response=np.round((10 * table.response - 5) * unit, 6)),
        stimuli=[round(value * unit, 6) for value in (10, 20, 30)],
        **{setting: settings[setting]},
    ).trials
    np.testing.assert_array_equal(np.floor(trials.response), np.floor(table.response))
    assert {1.0, 2.0, 3.0, 4.0} <= set(trials.grid.values[0])


def test_coarseness_is_relative_to_the_narrowest_category():
    table = build_ratings(0.001, 40)
    table = table.assign(response=np.maximum(np.round(4 ** (table.response - 1)), 1) * 5)
    assert load_trials(table, scale="log", borders=[5, 20, 80, 320], resolution=5).trials.grid


def test_step_is_inferred_despite_a_floating_point_error():
    clean_table = build_ratings(0.1).round(1)
    noisy_table = clean_table.assign(
        response=clean_table.response + np.where(clean_table.index == 7, 4e-16, 0)
    )
    assert noisy_table.response.nunique() == clean_table.response.nunique() + 1
    assert load_trials(noisy_table).trials.grid == load_trials(clean_table).trials.grid is not None
