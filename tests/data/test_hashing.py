"""Stored runs record `data.sha256`, so these digests, from release 0.1.0, must never change."""

import numpy as np
import pandas as pd
import pytest

from catfit.config.data import Data, Observer
from catfit.data.features import load_features
from tests.data.support import load_trials

INDEX = np.arange(24)
TABLE = pd.DataFrame(
    {
        "participant": np.where(INDEX < 12, "a", "Zoë"),
        "trial": INDEX % 12 + (INDEX > 20),
        "set": INDEX // 12,
        "size": INDEX % 3,
        "target": INDEX % 2 + 1,
        "stimulus": INDEX % 2 + 1.25,
        "response": INDEX % 2 + 1 + (INDEX % 8 == 0),
    }
)
BORDERS_BY_SET = {0: [1, 2, 3], 1: [0.5, 2, 4]}


@pytest.mark.parametrize(
    ("task", "with_bins", "settings", "expected"),
    [
        ("classification", False, {}, "bf993764b5f95302"),
        ("classification", True, {}, "a390bbe49a39b743"),
        ("production", True, {"borders": [1, 2, 3], "choices": [1, 2, 2.5]}, "4056ff624ecca093"),
        ("production", False, {"borders": BORDERS_BY_SET, "resolution": 0.5}, "c2fdbeb1319531f8"),
    ],
)
def test_hash_of_ordered_trials_is_stable(task, with_bins, settings, expected):
    assert load_trials(TABLE, task, with_bins, **settings).settings.sha256[:16] == expected


def test_hash_of_feature_trials_is_stable():
    dataset = load_features(Data(), Observer.parse({"features": ["size", "set"]}), TABLE).dataset
    assert dataset.settings.sha256[:16] == "7c061acda0ef4bc3"
