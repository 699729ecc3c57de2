"""Each prototype moves toward its latest exemplar, and the others move a little away from it."""

from catfit.authoring import Model, Parameter, inlined, where


@inlined
def start(state, p, count):
    for k in range(count):
        state.mean[k] = k + 0.5


@inlined
def predict(state, p, count, k):
    return state.mean[k], p.variance


@inlined
def update(state, p, count, feedback):
    for k in range(count):
        pull = p.pull * (feedback.exemplar - state.mean[k])
        other = p.push * (k - feedback.category) + p.settle * (k + 0.5 - state.mean[k])
        state.mean[k] += where(feedback.category == k, pull, other)


DeltaRule = Model(
    name="delta-rule",
    parameters=(
        Parameter("pull", "proportion of the way to the exemplar", 0.3, 0.001, 1),
        Parameter("push", "move for each category of distance", 0.01, 0.0001, 0.3),
        Parameter("settle", "proportion of the way back to the centre", 0.3, 0.01, 1),
        Parameter("variance", "of noise", 0.05, 0.001, 9, task="production", replaces="motor_sd"),
        Parameter("v_c", "variance of exemplars", 0.16, 0.01, 10, task="classification"),
    ),
    state=lambda count: {"mean": count},
    start=start,
    predict=predict,
    update=update,
    precision="float32",
)
