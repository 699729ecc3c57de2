"""`check_model` on valid and faulty learners. Each one is a new compilation."""

from pathlib import Path

import pytest

import catfit
from catfit.authoring import check_model
from tests.support import DELTA_RULE

UPDATE_LOOP = "feedback):\n    for k in range(count):\n"


def write_edited_learner(original, replacement):
    source = DELTA_RULE.read_text()
    assert original in source
    Path("rule.py").write_text(source.replace(original, replacement))
    return "rule.py:DeltaRule"


@pytest.mark.slow
def test_learner_without_v_c_satisfies_production_contract():
    check_model(write_edited_learner('"v_c"', '"unused"'), ["production"], [4])


def test_learner_without_v_c_cannot_classify():
    with pytest.raises(catfit.InputError, match="needs evidence or a parameter v_c"):
        catfit.simulate(write_edited_learner('"v_c"', '"unused"'), task="classification")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["exemplar", "relative"])
def test_built_in_model_satisfies_contract(model):
    check_model(model, categories=[3])


def test_duplicate_parameter_name_is_rejected():
    with pytest.raises(catfit.InputError, match="two parameters named pull"):
        check_model(write_edited_learner('"push"', '"pull"'), ["production"], [4])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        (
            "    return state.mean[k]",
            "    state.mean[1] += 0.02\n    return state.mean[k]",
            "changes the state",
        ),
        ("[k], p.variance", "[k], -p.variance", "not finite"),
        ("p.pull", "p.pul", "^rule.py, line 20 can't be compiled: Unknown attribute 'pul'"),
        ("[k], p.variance", "[k], p.variance**2", "line 14 .* there is no pow"),
        ("state.mean[k] +=", "state.mean[k - 1] +=", "a row outside 0 to 5"),
        (UPDATE_LOOP, f"{UPDATE_LOOP}        p.pull *= 0.99\n", "assigns to a parameter"),
    ],
)
def test_violation_is_reported(original, replacement, message):
    model = write_edited_learner(original, replacement)
    with pytest.raises((AssertionError, catfit.InputError), match=message):
        check_model(model, ["production"], [4])
