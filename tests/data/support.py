"""Small tables whose trials are known without the reader."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from catfit.config.data import Data
from catfit.data.ordered import load_ordered_trials

SIMILAR_IDS_NOTE = "In the column 'participant', '011' and '11' count as different."


def build_standard_table(task="production"):
    """Mimic `catfit simulate`: 3 categories, 5 practice trials and 2 blocks of 6."""
    rng, rows = np.random.default_rng(0), []
    for participant in ("011", "11", "Zoë"):
        for trial, target in enumerate([*rng.permutation(5), *rng.permutation([1, 2, 3] * 4)]):
            position = round(target + rng.uniform(0.01, 0.99), 4)
            if trial < 5:
                phase, stimulus, response = "practice", position, None
            elif task == "production":
                phase, stimulus, response = "main", None, position
            else:
                phase, stimulus, response = "main", position, rng.integers(1, 4)
            rows.append(
                (participant, trial + 1, phase, (trial + 1) // 6, target, stimulus, response)
            )
    columns = ["participant", "trial", "phase", "block", "target", "stimulus", "response"]
    return pd.DataFrame(rows, columns=columns)


def write_table(text, name="trials.csv"):
    """Write text, or rows of cells, to the working directory, which is empty in each test."""
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        file.write(text) if isinstance(text, str) else csv.writer(file).writerows(text)
    return Path(name)


def load_trials(source, task=None, with_bins=False, **settings):
    if isinstance(source, Path):
        source, settings = None, {"file": str(source), **settings}
    return load_ordered_trials(Data.parse(settings), source, task, with_bins)


def assert_matches_table(dataset, table):
    trials = dataset.trials
    assert np.repeat(dataset.participants, trials.lengths).tolist() == table.participant.tolist()
    for name in ("target", "stimulus", "response"):
        np.testing.assert_allclose(getattr(trials, name), table[name].astype(float), atol=1e-12)
    assert trials.practice.tolist() == (table.phase == "practice").tolist()
    assert trials.valid.tolist() == (table.phase == "main").tolist()
    assert trials.block.tolist() == (table.block - 1).clip(lower=0).tolist()


def list_paired_responses(trials):
    """Return the responses of the trials that sequential statistics treat as consecutive."""
    is_paired = trials.valid[:-1] & trials.valid[1:]
    is_paired[trials.starts[1:-1] - 1] = False
    return {
        tuple(trials.response[index : index + 2].round(6).tolist())
        for index in np.flatnonzero(is_paired)
    }
