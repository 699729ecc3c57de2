"""One person under two labels, and one person's trials entered twice."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from catfit.errors import InputError
from tests.data.support import load_trials

PATTERN = Path("s*.csv")


def build_table(names=("01", "02", "03")):
    rng = np.random.default_rng(0)
    index, trial = np.divmod(np.arange(30 * len(names)), 30)
    target = rng.integers(1, 4, len(trial))
    columns = {
        "trial": trial,
        "block": 1,
        "target": target,
        "response": rng.normal(target + 0.5, 0.3),
    }
    return pd.DataFrame({"participant": np.array(names, object)[index], **columns})


def save_files_with_copy():
    for name, trials in build_table().groupby("participant"):
        trials.drop(columns="participant").to_csv(f"s{name}.csv", index=False)
    shutil.copy("s02.csv", "s02 copy.csv")


def test_copied_file_is_rejected():
    save_files_with_copy()
    with pytest.raises(InputError, match=r"files s02 copy\.csv and s02\.csv are identical"):
        load_trials(PATTERN, columns={"participant": "file"})


def test_copied_file_may_be_dropped():
    save_files_with_copy()
    dataset = load_trials(PATTERN, columns={"participant": "file"}, drop={"file": "s02 copy"})
    assert dataset.participants == ["s01", "s02", "s03"]


def test_copied_trials_are_named():
    table = build_table()
    copy = table[table.participant == "02"].assign(participant="07")
    (note,) = load_trials(pd.concat([table, copy])).report.notes
    assert "participants '02' and '07' have identical targets and responses" in note


def test_perfect_responders_on_a_fixed_order_are_not_copies():
    table = build_table()
    target = table.trial % 3 + 1
    table = table.assign(target=target, response=target, stimulus=target + 0.5)
    assert load_trials(table).report.notes == []


@pytest.mark.parametrize("names", [("01", "1"), ("S1", "s1"), ("p01", "p1"), ("1", "1.0")])
def test_similar_ids_with_complementary_trials_are_rejected(names):
    table = build_table([names[0], "other"])
    table.loc[20:29, "participant"] = names[1]
    with pytest.raises(InputError, match=f"'{names[0]}' and '{names[1]}' .* seem to be one person"):
        load_trials(table)


def test_similar_ids_with_the_same_trial_numbers_are_named():
    dataset = load_trials(build_table(["01", "1", "02", "2", "10"]))
    assert len(dataset.participants) == 5
    assert dataset.report.notes == [
        "In the column 'participant', '01' and '1'; '02' and '2' count as different."
    ]
