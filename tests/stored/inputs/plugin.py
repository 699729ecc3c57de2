"""A learner, a function model and a statistic. Stored runs record the hash of this file."""

import numpy as np

from catfit.authoring import Model, Parameter, inlined, where


@inlined
def initialize_state(state, p, count):
    for k in range(count):
        state.mean[k] = k + 0.5


@inlined
def predict_prototype(state, p, count, k):
    return state.mean[k], p.variance


@inlined
def update_state(state, p, count, feedback):
    for k in range(count):
        step = p.learning_rate * (feedback.exemplar - state.mean[k])
        state.mean[k] += where(feedback.category == k, step, 0.3 * (k + 0.5 - state.mean[k]))


DeltaRule = Model(
    name="delta-rule",
    parameters=(
        Parameter("learning_rate", "proportion of the prediction error", 0.3, 0.001, 1),
        Parameter("variance", "of response noise", 0.05, 0.001, 1, replaces="motor_sd"),
    ),
    state=lambda count: {"mean": count},
    start=initialize_state,
    predict=predict_prototype,
    update=update_state,
)


def sample_normal(parameters, rng, replications):
    values = rng.normal(parameters["centre"], parameters["width"], replications)
    return {"mean": values, "sd": values.std()}


def compute_max_deviation(trials):
    return np.nanmax(abs(trials.deviation), axis=1)
