"""The example studies on the published tables, against values from a separate implementation."""

import os
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from catfit.config.data import Data, Observer
from catfit.data.features import load_features
from catfit.data.ordered import load_ordered_trials
from catfit.models.observers.criterion import compute_trials_to_criterion
from catfit.models.observers.ideal import run_ideal_observer
from catfit.models.registry import TASKS
from catfit.models.statistics.description import TrialDescription

ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = Path(name).resolve() if (name := os.environ.get("CATFIT_DATA")) else None


def read_example(name):
    study = tomllib.loads((ROOT / f"examples/data/{name}.toml").read_text())
    if DATA_DIRECTORY is None:
        pytest.skip("set CATFIT_DATA to the directory of the published tables")
    path = DATA_DIRECTORY / study["data"]["file"]
    assert path.is_file(), f"CATFIT_DATA is set, but {path} does not exist"
    return study, Data.parse({**study["data"], "file": str(path)})


def test_morey_gives_the_reference_statistics():
    study, data = read_example("morey")
    dataset = load_ordered_trials(data, task=study["task"])
    assert (dataset.report.participants, dataset.report.scored) == (81, 81 * 800 - 35)
    assert dataset.report.marked == {"with an invalid response": 35}
    values = TrialDescription(
        dataset.trials, TASKS[dataset.task], {}, np.random.default_rng(0)
    ).values
    names = "accuracy_first_block", "accuracy_last_block", "assimilation_slope"
    assert [values[name].item() for name in names] == pytest.approx([0.432, 0.522, 0.077], abs=5e-4)


@pytest.mark.parametrize("group", ["classify", "pick"])
def test_carr_agrees_with_the_correct_column(group):
    study, data = read_example(f"carr_{group}")
    dataset = load_ordered_trials(data, task=study["task"], with_bins=True)
    rows = pd.read_csv(data.file).query("group == @group").sort_values(["subject", "trial"])
    trials = dataset.trials
    assert dataset.report.dropped == {"filtered out": 80 * 224 - len(rows)}
    assert trials.shown.tolist() == (rows.phase == "study").tolist()
    assert trials.valid.tolist() == (rows.phase != "study").tolist()
    assert trials.feedback.tolist() == (rows.phase != "test").tolist()
    correct = np.floor(trials.response) == trials.target
    assert (correct == rows.correct)[trials.valid].all()
    assert (np.floor(trials.stimulus) == trials.target)[trials.shown].all()


def summarize_criterion_by_type(score, features, observer):
    trial_counts = compute_trials_to_criterion(
        score, features.dataset.trials.starts, observer.criterion
    )
    by_type = [trial_counts[features.conditions["type"].codes == code] for code in range(6)]
    finite_counts = [counts[np.isfinite(counts)] for counts in by_type]
    return [
        (len(counts), round(counts.mean(), 1)) if len(counts) else 0 for counts in finite_counts
    ]


def load_nosofsky(**overrides):
    study, data = read_example("nosofsky")
    observer = Observer.parse(study["observer"] | overrides)
    return load_features(data, observer), observer


def test_nosofsky_has_no_gaps_or_invalid_responses():
    features, _ = load_nosofsky()
    assert features.dataset.report.marked == {}


def test_nosofsky_participants_give_the_reference_trials_to_criterion():
    features, observer = load_nosofsky()
    score = 1.0 * (features.dataset.trials.response == features.dataset.trials.target)
    expected = [(40, 44.0), (40, 85.4), (39, 114.5), (40, 127.0), (39, 127.0), (35, 159.1)]
    assert summarize_criterion_by_type(score, features, observer) == expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, [(36, 40)] + [(40, 40)] * 5), ({"parents": {}}, [(36, 40), 0, 0, (40, 40.6), 0, 0])],
    ids=["full", "naive"],
)
def test_nosofsky_observers_give_the_reference_trials_to_criterion(overrides, expected):
    features, observer = load_nosofsky(**overrides)
    score = run_ideal_observer(features.dataset.trials).score
    assert summarize_criterion_by_type(score, features, observer) == expected
