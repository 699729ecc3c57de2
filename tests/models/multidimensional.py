"""A small exemplar learner on the general interface, with its NumPy reference and trials."""

from itertools import pairwise

import numpy as np

from catfit.models.core.learner import Learner, allocate_item, count_items
from catfit.models.core.parameters import Parameter
from catfit.models.core.trials import RecordedTrials
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import exp, log, only, where, zeros_like

BACKGROUND = 0.01


def declare_state(sizes):
    return {"position": sizes.capacity * sizes.dimension_count, "label": sizes.capacity}


@inlined
def initialize_state(state, p, sizes):
    pass


@inlined
def store_exemplar(state, p, sizes, example):
    """Store practice exemplars and errors only, so that lanes fill at different rates."""
    new_slot = allocate_item(state, example.error | example.practice)
    for slot in range(count_items(state, sizes)):
        is_new = new_slot == slot
        state.label[slot] = where(is_new, example.category, state.label[slot])
        for d in range(sizes.dimension_count):
            row = slot * sizes.dimension_count + d
            state.position[row] = where(is_new, example.stimulus[d], state.position[row])


@inlined
def compute_log_similarity(state, p, sizes, stimulus, evidence):
    for k in range(sizes.category_count):
        evidence[k] = BACKGROUND
    for slot in range(count_items(state, sizes)):
        distance = zeros_like(p.specificity)
        for d in range(sizes.dimension_count):
            position = state.position[slot * sizes.dimension_count + d]
            distance += p.attention[d] * abs(stimulus[d] - position)
        evidence[state.label[slot]] += only(state.item_count > slot, exp(-p.specificity * distance))
    for k in range(sizes.category_count):
        evidence[k] = log(evidence[k]) + p.bias[k]


EXEMPLAR_LEARNER = Learner(
    name="error-driven-exemplars",
    parameters=(
        Parameter("specificity", "", 4, 0.1, 20),
        Parameter("attention", "", 0.5, 0, 1, shape="dimension"),
        Parameter("bias", "", 0, 0, 2, shape="category"),
    ),
    state=declare_state,
    initialize=initialize_state,
    update=store_exemplar,
    compute_log_evidence=compute_log_similarity,
    capacity=32,
)


def compute_reference(trials, values, uniform=None):
    """Return each trial's choice probabilities and response, and each participant's item count.

    The responses are the recorded ones, or are drawn with the `uniform` number of each trial.
    """
    labels, dimensions = range(1, trials.category_count + 1), range(trials.stimulus.shape[1])
    attention = np.array([values[f"attention_{d + 1}"] for d in dimensions])
    bias = np.array([values[f"bias_{label}"] for label in labels])
    probabilities, responses, item_counts = [], trials.response.copy(), []
    for start, stop in pairwise(trials.starts):
        memory = []
        for t in range(start, stop):
            x, similarity = trials.stimulus[t], np.full(len(labels), BACKGROUND)
            for position, label in memory:
                similarity[label - 1] += np.exp(
                    -values["specificity"] * attention @ abs(x - position)
                )
            weights = (similarity * np.exp(bias)) ** values["response_exponent"]
            lapse = values["lapse"]
            probabilities.append((1 - lapse) * weights / weights.sum() + lapse / len(labels))
            if uniform is not None and not np.isnan(responses[t]):
                responses[t] = 1 + np.count_nonzero(uniform[t] >= probabilities[-1].cumsum()[:-1])
            is_error = not trials.shown[t] and responses[t] != trials.target[t]
            if trials.feedback[t] and (is_error or trials.practice[t]):
                memory.append((x, int(trials.target[t])))
        item_counts.append(len(memory))
    return np.array(probabilities), responses, item_counts


def draw_trials(lengths, category_count, dimension_count):
    """Draw clustered stimuli, with two practice trials, transfer items and missing responses."""
    rng, lengths = np.random.default_rng(0), np.array(lengths)
    trial_indices = np.concatenate([np.arange(length) for length in lengths])
    label = rng.integers(1, category_count + 1, len(trial_indices))
    centres = rng.random((category_count + 1, dimension_count))
    stimulus = centres[label] + rng.normal(0, 0.15, (len(trial_indices), dimension_count))
    practice = trial_indices < 2
    transfer, missing = (rng.random((2, len(trial_indices))) < 0.1) & ~practice
    valid = ~(practice | missing)
    return RecordedTrials(
        starts=np.append(0, np.cumsum(lengths)),
        block=(trial_indices // 10).astype(np.int32),
        feedback=~transfer,
        valid=valid,
        category_count=category_count,
        block_count=int(trial_indices.max() // 10 + 1),
        target=np.where(transfer, 0, label).astype(np.uint8),
        stimulus=stimulus.astype(np.float32).astype(float),  # as a schedule holds it
        response=np.where(valid, rng.integers(1, category_count + 1, len(trial_indices)), np.nan),
        practice=practice,
        shown=practice,
        late=trial_indices >= np.repeat(lengths // 2, lengths),
    )
