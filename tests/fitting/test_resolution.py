"""How ranges and fixed values are resolved against a model and a table of trials."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import catfit
from tests.fitting.support import SHORT_DESIGN
from tests.support import DELTA_RULE


@pytest.fixture(scope="module")
def trials_file(tmp_path_factory):
    """A table without practice trials, for which `head_start` is free by default."""
    path = tmp_path_factory.mktemp("trials") / "trials.csv"
    catfit.simulate("kfu-local", design=SHORT_DESIGN | {"practice": 0}, replications=4, out=path)
    return path


def test_head_start_fixed_at_zero_stays_fixed(trials_file):
    study = catfit.load_study(model="kfu-local", data=trials_file, fixed={"head_start": 0})
    assert study.fixed["head_start"] == 0
    assert "head_start" not in catfit.load_study(study).ranges


def test_head_start_fixed_at_zero_overrides_default_of_plugin():
    parameter = 'Parameter("head_start", "", 0.8, 0, 1, searched=False),\n        Parameter("pull"'
    Path("rule.py").write_text(DELTA_RULE.read_text().replace('Parameter("pull"', parameter))
    study = catfit.load_study(model="rule.py:DeltaRule", fixed={"head_start": 0})
    assert study.fixed["head_start"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fixed": {"head_start": 0}},
        {"fixed": {"head_start": 0.5, "v_c": [1, 2, 3, 4]}},
        {"scales": {"v_c": "linear"}},
        {"reference": {"human": {"push_slope": -0.1}, "default_targets": {"sd_first_half": 1}}},
        {"method": "likelihood"},
        {"method": "likelihood", "model": "relative"},
        {"method": "likelihood", "fixed": {"head_start": 0}, "ranges": {"v_c_2": [1, 2]}},
    ],
)
def test_load_study_is_idempotent(trials_file, settings):
    study = catfit.load_study({"model": "kfu-local"} | settings, data=trials_file)
    assert catfit.load_study(study) == study
    assert catfit.load_study(study.model_dump(mode="json")) == study


def test_relation_attention_of_one_may_be_text():
    bits = np.random.default_rng(0).integers(2, size=(80, 2))
    table = pd.DataFrame(bits, columns=["shape", "target"]).assign(participant=1, response=0)
    study = {"observer": {"features": ["shape"]}, "fixed": {"relation_attention": "1"}}
    assert catfit.load_study(study, data=table).fixed["relation_attention"] == 1


def test_parameter_named_like_a_score_is_rejected_in_likelihood_fit(trials_file):
    Path("rule.py").write_text(DELTA_RULE.read_text().replace("push", "bic"))
    with pytest.raises(catfit.InputError, match="parameter name 'bic' conflicts"):
        catfit.load_study(model="rule.py:DeltaRule", method="likelihood", data=trials_file)
