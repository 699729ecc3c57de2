"""The baseline, whose prototypes stay at the categories' true centres."""

from dataclasses import replace

from catfit.models.core.ordered_learner import Category, Feedback, Model, build_normal_evidence
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, of, zeros_like
from catfit.models.learners.parameters import V_C, define_response_variance


@inlined
def _skip_start(state: Fields, p: Fields, category_count: int) -> None:
    pass


@inlined
def _skip_update(state: Fields, p: Fields, category_count: int, feedback: Feedback) -> None:
    pass


@inlined
def _predict_centre(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    return zeros_like(p.variance) + k + 0.5, p.variance


@inlined
def _predict_exact_centre(
    state: Fields, p: Fields, category_count: int, k: Category
) -> tuple[Lanes, Lanes]:
    return _predict_centre(state, p, category_count, k)[0], zeros_like(p.variance)


_compute_normal_evidence = build_normal_evidence(_predict_exact_centre)


@inlined
def _compute_evidence(
    state: Fields, p: Fields, category_count: int, k: int, stimulus: Lanes
) -> Lanes:
    evidence: Lanes = _compute_normal_evidence(state, p, category_count, k, stimulus) + of(
        p.bias, k
    )
    return evidence


NO_LEARNING = Model(
    name="no-learning",
    description="a baseline whose prototypes stay at the categories' true centres",
    parameters=(
        define_response_variance("variance", "of a response", 0.1),
        replace(V_C, task="classification", replaces="response_exponent"),
        Parameter(
            "bias",
            "added to a category's log evidence, as bias_1 to bias_N",
            0,
            0,
            10,
            searched=False,
            task="classification",
            may_differ=True,
            scale="linear",
        ),
    ),
    state=lambda category_count: {},
    start=_skip_start,
    predict=_predict_centre,
    update=_skip_update,
    evidence=_compute_evidence,
    precision="float32",
)
