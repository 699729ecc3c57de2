"""Tables of trials whose numbers, labels and units differ from the models' internal encoding."""

import numpy as np
import pandas as pd

LABELS = ["tiny", "small", "big", "huge"]
BORDERS = [100, 150, 200, 250, 300]
TRIAL_KEYS = ["participant", "trial"]
SMALL_SEARCH = {"starts": 1, "candidates": 16}


def draw_table(task, participant_count=4, trial_count=50, seed=0):
    """Trial numbers start at 101 and skip 121, and blocks count in tens from 10."""
    rng, row_count = np.random.default_rng(seed), participant_count * trial_count
    person, position = np.divmod(np.arange(row_count), trial_count)
    category = rng.integers(4, size=row_count)
    stimulus = 100 + 50 * (category + rng.random(row_count))
    value = 125 + 50 * category + rng.normal(0, 18, row_count)
    columns = {
        "participant": np.char.add("p", (person + 1).astype(str)),
        "group": np.where(person % 2, "old", "young"),
        "age": 20 + person,
        "trial": 101 + position + (position >= 20),
        "block": 10 + position // 10 * 10,
        "target": np.array(LABELS)[category],
    }
    if task == "production":
        return pd.DataFrame(columns | {"response": value.round(2)})
    response = np.array(LABELS)[np.searchsorted(BORDERS[1:-1], value)]
    return pd.DataFrame(columns | {"stimulus": stimulus.round(2), "response": response})


def build_study(task, **data):
    return {
        "model": "kfu-local",
        "task": task,
        "method": "likelihood",
        "data": {"categories": LABELS, "borders": BORDERS, "assumed_practice": 2, **data},
    }


def draw_feature_table(participant_count=3, trial_count=40):
    rng, row_count = np.random.default_rng(1), participant_count * trial_count
    person, position = np.divmod(np.arange(row_count), trial_count)
    shape, size = rng.integers(2, size=(2, row_count))
    return pd.DataFrame(
        {
            "participant": person + 1,
            "shape": np.array(["disc", "star"])[shape],
            "size": np.array(["S", "XL"])[size],
            "target": np.array(["$a$", "b"])[shape],
            "response": np.array(["$a$", "b"])[
                shape ^ (rng.random(row_count) < 0.5 / (1 + position / 9))
            ],
        }
    )


FEATURE_STUDY = {
    "observer": {"features": ["shape", "size"]},
    "search": SMALL_SEARCH | {"replications": 2, "finalist_replications": 16},
}
