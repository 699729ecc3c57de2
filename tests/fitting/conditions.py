"""Production experiments with conditions, generated with NumPy from the no-learning model."""

import numpy as np
import pandas as pd

VARIANCES = {"calm": 0.04, "noisy": 0.16}
SMALL_SEARCH = {"starts": 1, "candidates": 120, "finalist_replications": 256}


def build_table(is_within=False, person_count=12, person_sd=0.0):
    """Return 80 trials per sequence, whose responses are normal around the category's centre.

    `person_sd` is the SD between people of the log variance.
    """
    rng, tables = np.random.default_rng(0), []
    for person in range(person_count):
        factor = np.exp(person_sd * rng.normal())
        for room in VARIANCES if is_within else [list(VARIANCES)[person % 2]]:
            target = rng.integers(1, 5, 80)
            deviation = np.sqrt(factor * VARIANCES[room]) * rng.normal(size=80)
            columns = {
                "participant": person,
                "room": room,
                "trial": np.arange(80),
                "block": np.arange(80) // 16,
                "target": target,
                "response": (target + 0.5 + deviation).round(2),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def build_study(is_within=False, data=None, **settings):
    """Return a study of `build_table` by room."""
    columns = {"columns": {"problem": "room"}} if is_within else {}
    return {
        "model": "no-learning",
        "task": "production",
        "data": {"borders": [1, 2, 3, 4, 5], "by": "room", **columns, **(data or {})},
        **settings,
    }


def compute_deviations(table):
    return table.response - table.target - 0.5
