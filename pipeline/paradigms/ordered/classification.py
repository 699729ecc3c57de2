"""Classification: given a stimulus, the learner names its category."""

from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from catfit.config.study import Study
from catfit.models.core.estimates import Array
from catfit.models.responses.tasks import CLASSIFICATION
from catfit.paradigms.base import Baseline
from catfit.paradigms.ordered.model import LAPSE_BASELINE_RANGE, BoundLearner
from catfit.paradigms.ordered.paradigm import SHARED_PATTERNS, OrderedParadigm, PushDefinition

# A pushed prototype moves the category border, which draws responses toward the previous label.
_PUSH = PushDefinition("assimilation_slope", 1)
_UNEQUAL_BASE_RATES_P_VALUE = 1e-3


class ClassificationLearner(BoundLearner):
    """A learner in the classification task."""

    task = CLASSIFICATION

    def build_baselines(self, is_fitted: NDArray[np.bool_]) -> list[list[Baseline]]:
        """Pooling would cancel counterbalanced base rates, so also return per-group baselines."""
        assert self.trials
        trials = self.trials
        counts = np.zeros((trials.participant_count, trials.category_count + 2))
        np.add.at(counts, (trials.participant_indices, trials.target), trials.feedback & is_fitted)
        counts = counts[:, 1:-1]
        modal_categories = _find_modal_category(counts)
        groups = [
            np.flatnonzero(modal_categories == category) for category in np.unique(modal_categories)
        ]
        has_responses = np.logical_or.reduceat(trials.valid & is_fitted, trials.starts[:-1])
        alternatives = [[self._build_biased_baseline(counts.sum(axis=0))]]
        if len(groups) > 1 and all(has_responses[group].any() for group in groups):
            alternatives.append(
                [
                    self.select_participants(group)._build_biased_baseline(counts[group].sum(0))
                    for group in groups
                ]
            )
        return alternatives

    def _build_biased_baseline(self, category_counts: Array) -> Baseline:
        """Return a baseline, with response biases if `category_counts` are unequal."""
        ranges = {"v_c": (1e-3, 1e3), **LAPSE_BASELINE_RANGE}
        if not _find_modal_category(category_counts):
            return self.build_baseline(ranges, {})
        log_counts = np.log(category_counts + 0.5)
        biases = {
            f"bias_{category}": float(bias)
            for category, bias in enumerate(log_counts - log_counts.min(), 1)
        }
        # `response_exponent` then weights the biases.
        ranges |= {"v_c": (1e-5, 1e3), "response_exponent": (0.01, 10.0)}
        return self.build_baseline(ranges, biases)


class ClassificationParadigm(OrderedParadigm):
    """See "The tasks" in docs/science.md."""

    model_type = ClassificationLearner
    push = _PUSH
    key_statistics = ("assimilation_slope", "prototype_pull", "neighbour_push")
    patterns = MappingProxyType(
        {
            **_PUSH.build_patterns(),
            "pull": "prototype_pull > 0",
            "peak_shift": "peak_shift > 0",
            **SHARED_PATTERNS,
        }
    )

    def describe_likelihood(self, study: Study) -> list[str]:
        return [
            "The baseline knows the categories' true centres, and fits its noise and lapses. "
            "Where base rates are unequal, it knows those too, and fits their weight."
        ]


def _find_modal_category(counts: Array) -> NDArray[np.intp]:
    """Return the most frequent category on the last axis, or 0 if a χ² test finds no preference."""
    from scipy.special import chdtrc  # slow to import

    category_count = counts.shape[-1]
    chi_square = category_count * counts.var(axis=-1) / np.maximum(counts.mean(axis=-1), 1)
    is_unequal = chdtrc(category_count - 1, chi_square) < _UNEQUAL_BASE_RATES_P_VALUE
    return np.where(is_unequal, counts.argmax(axis=-1) + 1, 0)
