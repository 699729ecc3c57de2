"""In-memory tables as inputs and outputs."""

import pickle

import pandas as pd
import pytest

import catfit
from catfit.errors import InputError

SIMULATION = {"model": "no-learning", "replications": 8, "design": {"blocks": 2}}


@pytest.fixture(scope="module")
def simulation():
    return catfit.simulate(**SIMULATION)


@pytest.fixture(scope="module")
def trials(simulation):
    return simulation.table().to_pandas()


def test_simulated_table_equals_written_file(trials):
    catfit.simulate(**SIMULATION, out="trials.parquet")
    pd.testing.assert_frame_equal(trials, pd.read_parquet("trials.parquet"))


def test_unknown_table_is_rejected(simulation):
    with pytest.raises(InputError, match="trials"):
        simulation.table("candidates")


def test_pickled_result_keeps_its_table(simulation):
    assert pickle.loads(pickle.dumps(simulation)).table() == simulation.table()


def test_data_frame_as_data_file_is_described(simulation, trials):
    result = catfit.describe({"data": {"file": trials}})
    name = "accuracy_last_block"
    assert result.statistics[name] == pytest.approx(simulation.statistics[name])
    assert result.study.data.file is None


def test_data_frame_as_data_file_resolves_like_argument(trials):
    assert catfit.load_study({"data": {"file": trials}}) == catfit.load_study(data=trials)


def test_data_argument_replaces_data_frame_in_study(trials):
    result = catfit.describe({"data": {"file": trials}}, data=trials[trials.participant <= 3])
    assert result.data.participants == 3


def test_description_has_tables_without_directory(trials):
    result = catfit.describe(trials)
    rows = result.table("statistics").to_pydict()
    assert "statistics" in result.tables
    assert dict(zip(rows["statistic"], rows["value"], strict=True)) == result.statistics


def test_repr_is_short(simulation, trials):
    for result in simulation, catfit.describe(trials):
        assert "statistics=..." in repr(result)
        assert len(repr(result)) < 400
