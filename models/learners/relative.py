"""Relative judgment: every prototype is extrapolated from the previous exemplar."""

from dataclasses import replace

from catfit.models.core.ordered_learner import Category, Feedback, Model
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes
from catfit.models.learners.parameters import V_C, define_response_variance


@inlined
def _initialize_state(state: Fields, p: Fields, category_count: int) -> None:
    state.exemplar, state.category = category_count / 2, (category_count - 1) / 2


@inlined
def _predict_prototype(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    steps = k - state.category
    return state.exemplar + p.spacing * steps, p.repeat_variance + p.step_variance * steps * steps


@inlined
def _store_exemplar(state: Fields, p: Fields, category_count: int, feedback: Feedback) -> None:
    state.exemplar, state.category = feedback.exemplar, feedback.category


RELATIVE = Model(
    name="relative",
    description="relative judgment from the previous labelled exemplar alone",
    parameters=(
        Parameter(
            "spacing",
            "the believed distance between neighbouring categories",
            1,
            0.3,
            3,
            scale="log",
        ),
        define_response_variance("repeat_variance", "variance on a repeat", 0.02),
        Parameter(
            "step_variance", "variance added for each squared step", 0.01, 1e-5, 1, scale="log"
        ),
        replace(V_C, task="classification"),
    ),
    state=lambda category_count: dict.fromkeys(("exemplar", "category")),
    start=_initialize_state,
    predict=_predict_prototype,
    update=_store_exemplar,
    precision="float32",
)
