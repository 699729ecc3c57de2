"""A recency-weighted memory of each category's latest exemplars."""

from catfit.models.core.ordered_learner import Category, Feedback, Model
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, decay, log, maximum, where, zeros_like
from catfit.models.kernels.program import RowCounts
from catfit.models.learners.parameters import define_response_variance

MEMORY_SIZE = 10  # exemplars of each category; the model forgets older ones
# Every category has this similarity to every stimulus, so an unseen one has finite log evidence.
_BACKGROUND_SIMILARITY = 1e-9
_MIN_WEIGHT = 1e-12  # smaller weights are set to 0 before they become slow denormals


def _declare_state(category_count: int) -> RowCounts:
    # `weight` is relative to the category's latest exemplar, whose age is `age`.
    memory = dict.fromkeys(("position", "weight"), MEMORY_SIZE * category_count)
    return memory | dict.fromkeys(("age", "mean", "variance"), category_count)


@inlined
def _initialize_state(state: Fields, p: Fields, category_count: int) -> None:
    for k in range(category_count):
        state.mean[k] = category_count / 2


@inlined
def _predict_prototype(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    return state.mean[k], p.variability * state.variance[k] + p.recall_variance


@inlined
def _store_exemplar(state: Fields, p: Fields, category_count: int, feedback: Feedback) -> None:
    for k in range(category_count):
        is_label, first_slot = feedback.category == k, MEMORY_SIZE * k
        retention = decay(p.recency * (state.age[k] + 1))
        state.age[k] = where(is_label, 0, state.age[k] + 1)
        for slot in range(first_slot + MEMORY_SIZE - 1, first_slot, -1):
            state.position[slot] = where(is_label, state.position[slot - 1], state.position[slot])
            weight = retention * state.weight[slot - 1]
            weight = where(weight > _MIN_WEIGHT, weight, 0)
            state.weight[slot] = where(is_label, weight, state.weight[slot])
        state.position[first_slot] = where(is_label, feedback.exemplar, state.position[first_slot])
        state.weight[first_slot] = where(is_label, 1, state.weight[first_slot])

        total = offset_sum = squared_offset_sum = zeros_like(retention)
        for slot in range(first_slot, first_slot + MEMORY_SIZE):
            offset = state.position[slot] - feedback.exemplar
            total += state.weight[slot]
            offset_sum += state.weight[slot] * offset
            squared_offset_sum += state.weight[slot] * offset * offset
        offset = offset_sum / total
        state.mean[k] = where(is_label, feedback.exemplar + offset, state.mean[k])
        variance = maximum(squared_offset_sum / total - offset * offset, 0)
        state.variance[k] = where(is_label, variance, state.variance[k])


@inlined
def _compute_log_similarity(
    state: Fields, p: Fields, category_count: int, k: int, stimulus: Lanes
) -> Lanes:
    total = zeros_like(stimulus)
    for slot in range(MEMORY_SIZE * k, MEMORY_SIZE * (k + 1)):
        total += state.weight[slot] * decay(p.specificity * abs(stimulus - state.position[slot]))
    return log(total * decay(p.recency * state.age[k]) + _BACKGROUND_SIMILARITY)


EXEMPLAR = Model(
    name="exemplar",
    description=f"recency-weighted memory of each category's last {MEMORY_SIZE} exemplars",
    parameters=(
        Parameter(
            "recency", "an exemplar's weight is exp(-recency · age)", 0.02, 1e-4, 2, scale="log"
        ),
        Parameter(
            "specificity",
            "similarity is exp(-specificity · distance)",
            3,
            0.1,
            30,
            task="classification",
            scale="log",
        ),
        Parameter(
            "variability",
            "proportion of the exemplars' variance that a response has",
            0.3,
            0.01,
            2,
            task="production",
            scale="log",
        ),
        define_response_variance("recall_variance", "variance added to that", 0.02),
    ),
    state=_declare_state,
    start=_initialize_state,
    predict=_predict_prototype,
    update=_store_exemplar,
    evidence=_compute_log_similarity,
    precision="float32",
)
