"""The one-dimensional learner, whose ordered categories each have a prototype."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from catfit.errors import InputError
from catfit.models.core.learner import Example, Learner, LearnerSpec, Sizes
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import Fields, Lanes, Mask, Rows, log, of
from catfit.models.kernels.program import RowCounts

type Category = int | Lanes
type Predict = Callable[[Fields, Fields, int, Category], tuple[Lanes, Lanes]]
type Evidence = Callable[[Fields, Fields, int, int, Lanes], Lanes]

# A model with this parameter needs no assumed practice before recorded trials.
HEAD_START = Parameter(
    "head_start",
    "proportion of the distance to the true centres at which prototypes start",
    0,
    0,
    1,
    searched=False,
    most=1,
    scale="linear",
)


class Feedback(NamedTuple):
    """One labelled exemplar in each lane."""

    exemplar: Lanes
    category: Lanes
    practice: Mask
    error: Mask  # the response on this trial was wrong or missing


class ExtendedFeedback(NamedTuple):
    """The `Feedback` of a model that declares `columns`. Other models may unpack four fields."""

    exemplar: Lanes
    category: Lanes
    practice: Mask
    error: Mask
    response: Lanes  # the chosen category or the production; NaN if there is none
    extra: Fields  # the columns of `data.extra`


@dataclass(frozen=True, kw_only=True)
class Model(LearnerSpec):
    """A learner of `count` ordered categories, of which the first and last are out of bounds.

    Its functions are `inlined` and work on lanes. They take the state and the parameters as
    `Fields`, and then `count`.

    Attributes:
        state: Returns the number of rows of each field of the state, or None for a scalar.
        start: `(state, p, count)` sets the state, which begins as zeros.
        predict: `(state, p, count, k)` returns the mean and variance of the prototype of category
            k, which is an integer or lanes of integers.
        update: `(state, p, count, feedback)` learns from one exemplar. With `columns`, it gets an
            `ExtendedFeedback`.
        evidence: `(state, p, count, k, stimulus)` returns log P(stimulus | k), up to a constant.
            The default is normal around the prototype, with `v_c` added to its variance.
    """

    state: Callable[[int], RowCounts]
    start: Callable[[Fields, Fields, int], None]
    predict: Predict
    update: Callable[[Fields, Fields, int, Any], None]
    evidence: Evidence | None = None

    def get_evidence_function(self) -> Evidence | None:
        """Return `evidence` or its default, or None if the default's `v_c` is missing."""
        if not self.evidence and "v_c" in (*self.parameter_names, *self.split):
            return build_normal_evidence(self.predict)
        return self.evidence

    def validate(self) -> None:
        super().validate()
        if names := [p.name for p in self.parameters if p.shape == "dimension"]:
            raise InputError(f"{self.name} has one dimension, so {names[0]} must be a scalar")

    def list_vector_rows(self, name: str) -> list[str]:
        """Give each out-of-bounds category the value of its neighbour."""
        elements = super().list_vector_rows(name)
        return [elements[0], *elements, elements[-1]]

    def to_learner(self) -> Learner:
        evidence = self.get_evidence_function()
        return Learner(
            name=self.name,
            parameters=self.parameters,
            columns=self.columns,
            state=lambda sizes: self.state(sizes.category_count),
            initialize=_adapt_start(self.start),
            update=(_adapt_extended_update if self.columns else _adapt_update)(self.update),
            compute_log_evidence=_adapt_evidence(evidence) if evidence else None,
            predict_prototype=_adapt_predict(self.predict),
        )


@cache
def build_normal_evidence(predict: Predict) -> Evidence:
    """Return the log density of a normal around the prototype, with `v_c` added to its variance."""

    @inlined
    def compute_evidence(state: Fields, p: Fields, count: int, k: int, stimulus: Lanes) -> Lanes:
        mean, variance = predict(state, p, count, k)
        total_variance, distance = variance + of(p.v_c, k), stimulus - mean
        deviance: Lanes = distance * distance / total_variance + log(total_variance)
        return -0.5 * deviance

    return compute_evidence


# The adapters are cached so that all kernels in a process share their compiled code.


@cache
def _adapt_start(start: Callable[..., None]) -> Callable[..., None]:
    @inlined
    def initialize(state: Fields, p: Fields, sizes: Sizes) -> None:
        start(state, p, sizes.category_count)

    return initialize


@cache
def _adapt_update(update: Callable[..., None]) -> Callable[..., None]:
    @inlined
    def learn_example(state: Fields, p: Fields, sizes: Sizes, example: Example) -> None:
        feedback = Feedback(example.stimulus[0], example.category, example.practice, example.error)
        update(state, p, sizes.category_count, feedback)

    return learn_example


@cache
def _adapt_extended_update(update: Callable[..., None]) -> Callable[..., None]:
    @inlined
    def learn_extended_example(state: Fields, p: Fields, sizes: Sizes, example: Example) -> None:
        stimulus, category, practice, error, response, extra = example
        feedback = ExtendedFeedback(stimulus[0], category, practice, error, response, extra)
        update(state, p, sizes.category_count, feedback)

    return learn_extended_example


@cache
def _adapt_predict(predict: Predict) -> Callable[..., Any]:
    @inlined
    def predict_prototype(state: Fields, p: Fields, sizes: Sizes, k: Lanes) -> Any:
        return predict(state, p, sizes.category_count, k)

    return predict_prototype


@cache
def _adapt_evidence(evidence: Evidence) -> Callable[..., None]:
    @inlined
    def fill_evidence(state: Fields, p: Fields, sizes: Sizes, stimulus: Rows, out: Rows) -> None:
        coordinate = stimulus[0]
        # The out-of-bounds categories are never responses.
        for k in range(1, sizes.category_count - 1):
            out[k] = evidence(state, p, sizes.category_count, k, coordinate)

    return fill_evidence
