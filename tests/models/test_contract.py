"""Every registered model satisfies the contract, and the contract detects faulty models."""

from dataclasses import replace

import pytest

from catfit.errors import InputError
from catfit.models.contract import find_violations
from catfit.models.core.ordered_learner import Model
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import reduce_max, where, zeros_like
from catfit.models.registry import MODELS
from tests.models.multidimensional import EXEMPLAR_LEARNER, store_exemplar


@inlined
def start_at_centres(state, p, count):
    for k in range(count):
        state.mean[k] = k + 0.5


@inlined
def predict_mean(state, p, count, k):
    return state.mean[k], p.variance


@inlined
def move_mean(state, p, count, feedback):
    state.mean[feedback.category] += p.rate * (feedback.exemplar - state.mean[feedback.category])


DELTA_RULE = Model(
    name="delta-rule",
    parameters=(Parameter("rate", "", 0.2, 0.01, 1), Parameter("variance", "", 0.05, 0.01, 1)),
    state=lambda count: {"mean": count},
    start=start_at_centres,
    predict=predict_mean,
    update=move_mean,
)


@inlined
def predict_and_drift(state, p, count, k):
    state.mean[1] += 0.02
    return state.mean[k], p.variance


@inlined
def predict_negative_variance(state, p, count, k):
    return state.mean[k], -p.variance


@inlined
def predict_from_all_lanes(state, p, count, k):
    return state.mean[k], zeros_like(p.variance) + reduce_max(p.variance)


@inlined
def move_with_cancellation(state, p, count, feedback):
    state.mean[feedback.category] = (feedback.exemplar + 1e7) - 1e7


@inlined
def store_until_full(state, p, sizes, example):
    store_exemplar(state, p, sizes, example)
    state.item_count = where(state.item_count > sizes.capacity, sizes.capacity, state.item_count)


def find_production_violations(**changes):
    return "\n".join(find_violations(replace(DELTA_RULE, **changes), ["production"], [4]))


@pytest.mark.parametrize("name", ["mlga-distrib", "bounded-observer"])
def test_model_satisfies_the_contract_with_four_categories(name):
    assert find_violations(MODELS[name], category_counts=[4]) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_registered_model_satisfies_the_contract(name):
    assert find_violations(MODELS[name]) == []


@pytest.mark.slow
def test_general_learner_satisfies_the_contract():
    assert find_violations(EXEMPLAR_LEARNER) == []


@pytest.fixture(scope="module")
def drift_violations():
    return find_production_violations(predict=predict_and_drift)


def test_prediction_that_changes_the_state_is_a_violation(drift_violations):
    assert "production, 4 categories: predict or evidence changes the state" in drift_violations


def test_disagreement_of_simulation_and_likelihood_is_a_violation(drift_violations):
    assert "simulation and likelihood disagree" in drift_violations


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predict": predict_negative_variance}, "not finite"),
        ({"predict": predict_from_all_lanes}, "a lane depends on the other lanes"),
        ({"update": move_with_cancellation, "precision": "float32"}, "float32 changes its results"),
    ],
    ids=["negative variance", "coupled lanes", "precision"],
)
def test_faulty_learner_is_a_violation(changes, message):
    assert message in find_production_violations(**changes)


@pytest.mark.slow
def test_silent_overflow_of_the_capacity_is_a_violation():
    (violation,) = find_violations(replace(EXEMPLAR_LEARNER, update=store_until_full), None, [2])
    assert "drops items at its capacity" in violation


def test_descending_range_is_a_violation():
    observer = MODELS["bounded-observer"]
    parameters = (replace(observer.parameters[0], low=0.5, high=0.1), *observer.parameters[1:])
    assert find_violations(replace(observer, parameters=parameters), None, []) == [
        "the range of forgetting: low (0.5) must be less than high (0.1)"
    ]


def test_learner_without_evidence_cannot_classify():
    with pytest.raises(InputError, match="needs evidence or a parameter v_c"):
        find_violations(DELTA_RULE, ["classification"])


def test_duplicate_parameter_is_rejected():
    with pytest.raises(InputError, match="two parameters named rate"):
        find_production_violations(parameters=DELTA_RULE.parameters * 2)
