"""Tables saved by R."""

from pathlib import Path

import pandas as pd
import pytest
import rdata

from catfit.errors import InputError
from catfit.storage.tables import r_data
from tests.data.support import assert_matches_table, build_standard_table, load_trials

TABLE = build_standard_table().astype({"participant": "string[python]", "phase": "category"})


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz", None])
def test_rds_file_gives_its_data_frame(compression):
    rdata.write_rds("trials.rds", TABLE, compression=compression)
    assert_matches_table(load_trials(Path("trials.rds")), TABLE)


@pytest.mark.parametrize("name", ["trials.rda", "trials.RData"])
def test_r_workspace_gives_the_data_frame_with_the_columns(name):
    rdata.write_rda(name, {"ages": pd.DataFrame({"age": [20.0]}), "trials": TABLE, "seed": 1})
    assert_matches_table(load_trials(Path(name)), TABLE)


def test_several_r_data_frames_need_sheet():
    rdata.write_rda("trials.rda", {"pilot": TABLE[:17], "main": TABLE})
    with pytest.raises(InputError, match=r"data frames pilot, main; choose one with sheet"):
        load_trials(Path("trials.rda"))
    assert_matches_table(load_trials(Path("trials.rda"), sheet="main"), TABLE)


def test_r_file_without_a_data_frame_is_rejected():
    rdata.write_rds("trials.rds", TABLE.response.to_numpy())
    with pytest.raises(InputError, match="holds no data frame"):
        load_trials(Path("trials.rds"))


def test_truncated_r_file_is_rejected():
    rdata.write_rds(path := Path("trials.rds"), TABLE)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"cannot read trials.rds as R data.*write.csv"):
        load_trials(path)


def test_r_size_limit_applies_after_decompression(monkeypatch):
    rdata.write_rds(path := Path("trials.rds"), TABLE)
    monkeypatch.setattr(r_data, "MAX_PARSED_BYTES", path.stat().st_size + 1)
    with pytest.raises(InputError, match="over the limit"):
        load_trials(path)
