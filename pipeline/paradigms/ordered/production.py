"""Production: given a category, the learner produces an exemplar of it."""

from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from catfit.config.study import Study
from catfit.models.responses.tasks import PRODUCTION
from catfit.paradigms.base import Baseline
from catfit.paradigms.ordered.model import LAPSE_BASELINE_RANGE, BoundLearner
from catfit.paradigms.ordered.paradigm import SHARED_PATTERNS, OrderedParadigm, PushDefinition

# A pushed prototype moves a production away from the previous target.
_PUSH = PushDefinition("push_slope", -1)


class ProductionLearner(BoundLearner):
    """A learner in the production task."""

    task = PRODUCTION

    def build_baselines(self, is_fitted: NDArray[np.bool_]) -> list[list[Baseline]]:
        return [[self.build_baseline({"variance": (1e-4, 1e3), **LAPSE_BASELINE_RANGE}, {})]]


class ProductionParadigm(OrderedParadigm):
    """See "The tasks" in docs/science.md."""

    model_type = ProductionLearner
    push = _PUSH
    key_statistics = ("push_slope", "repeat_correlation", "prototype_pull", "neighbour_push")
    patterns = MappingProxyType(
        {
            **_PUSH.build_patterns(),
            "growing_push": "push_slope < 0 and push_growth > 0",
            "growing_push_centred": "push_slope_centred < 0 and push_growth_centred > 0",
            "pull": "repeat_correlation > 0",
            "pull_centred": "repeat_correlation_centred > 0",
            **SHARED_PATTERNS,
        }
    )

    def describe_likelihood(self, study: Study) -> list[str]:
        return [
            "A response's probability is the model's density integrated over that response's bin.",
            "The baseline knows the categories' true centres, and fits its noise and lapses.",
        ]
