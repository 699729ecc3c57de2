"""Typical lab files: each loads, or raises an error that states the cause and the fix."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from catfit.errors import InputError
from catfit.storage.tables.spreadsheets import _to_column
from tests.data.support import assert_matches_table, build_standard_table, load_trials, write_table

TABLE = build_standard_table()


def build_reproductions(targets):
    responses = np.array(targets) + 30.5
    columns = {"trial": range(len(targets)), "target": targets, "response": responses}
    return pd.DataFrame({"participant": 1} | columns)


def test_wide_table_lists_its_closest_columns_and_their_count():
    screens = pd.DataFrame({f"screen{index}.started": [0] * len(TABLE) for index in range(60)})
    table = screens.join(TABLE.rename(columns={"target": "TargetDur"}))
    with pytest.raises(InputError, match="closest of its 67 columns are TargetDur, "):
        load_trials(table)


def test_numeric_targets_of_productions_serve_as_stimuli():
    table = build_reproductions([600, 900, 1200] * 4)
    dataset = load_trials(table)
    np.testing.assert_allclose(dataset.trials.response, 1 + (table.response - 450) / 300)
    assert any("targets are taken to be the stimuli" in note for note in dataset.report.notes)


def test_numeric_targets_do_not_override_borders():
    table = build_reproductions([600, 900, 1200] * 4)
    dataset = load_trials(table, borders=[500, 800, 1100, 1400])
    np.testing.assert_allclose(dataset.trials.response, 1 + (table.response - 500) / 300)


def test_numeric_targets_of_classifications_are_not_stimuli():
    table = build_reproductions([600, 900, 1200] * 4).eval("response = target")
    with pytest.raises(InputError, match="stimuli are not stated"):
        load_trials(table)


def test_continuous_target_error_suggests_a_grouping_column():
    with pytest.raises(InputError, match=r"not 120; .*add a column that groups its values"):
        load_trials(build_reproductions(range(500, 620)))


def test_pattern_skips_excel_lock_files():
    TABLE.to_excel("trials.xlsx")
    Path("~$trials.xlsx").write_bytes(b"\x05owner")
    assert_matches_table(load_trials(Path("*.xlsx")), TABLE)


def test_excel_lock_file_is_identified_in_the_error():
    with pytest.raises(InputError, match="Excel's lock file"):
        load_trials(write_table("\x05owner", "~$trials.xlsx"))


@pytest.mark.parametrize("path", ["data\\s1.csv", "data\trials.csv", "data\\*.csv"])
def test_backslash_in_a_path_is_named(path):
    with pytest.raises(InputError, match="separate directories with /"):
        load_trials(Path(path))


def test_total_row_is_named():
    text = TABLE.to_csv(index=False) + "Total,459,,54,102,37.5,90.1\n"
    with pytest.raises(InputError, match=r"row 53 .*such as a total, as not_trials"):
        load_trials(write_table(text))


def test_integers_beside_fractions_in_xls_stay_numeric():
    # Calamine returns the integral values of an .xls file as `int`.
    assert _to_column([950, 1.125, ""]).to_pylist() == [950, 1.125, None]


def test_trailing_delimiter_needs_no_name():
    text = TABLE.assign(empty="").to_csv(index=False, header=False)
    assert_matches_table(load_trials(write_table(text), names=list(TABLE)), TABLE)
