"""Random trials with discrete features, and a reference observer."""

import math
from collections import Counter

import numpy as np

from catfit.models.observers.structure import FeatureStructure, FeatureTrials


def draw_trials(rng, category_count, feature_count, lengths, max_level_count=3, gap_rate=0.1):
    """Draw random trials on a random graph, in which a parent may come after its child."""
    names = [f"f{i}" for i in range(feature_count)]
    level_counts = {name: int(rng.integers(2, max_level_count + 1)) for name in names}
    order = rng.permutation(names).tolist()
    parents = {
        name: rng.permutation(order[:index])[: rng.integers(3)].tolist()
        for index, name in enumerate(order)
    }
    trial_count = sum(lengths)
    return FeatureTrials(
        starts=np.cumsum([0, *lengths]),
        block=np.concatenate([np.arange(length, dtype=np.int32) // 4 for length in lengths]),
        feedback=rng.random(trial_count) >= gap_rate,
        valid=rng.random(trial_count) >= gap_rate,
        structure=FeatureStructure.from_names(category_count, level_counts, parents),
        features=rng.integers(
            list(level_counts.values()), size=(trial_count, feature_count)
        ).astype(np.uint16),
        target=rng.integers(category_count, size=trial_count, dtype=np.int16),
        response=rng.integers(category_count, size=trial_count, dtype=np.int16),
    )


class ReferenceObserver:
    """Stores counts in a `Counter`. The arithmetic is exact if the parameters are fractions."""

    def __init__(self, structure, alpha):
        self.structure, self.alpha, self.counts, self.seen = structure, alpha, Counter(), set()

    @property
    def has_seen_all(self):
        return len(self.seen) == self.structure.category_count

    def _iter_contexts(self, x, attended):
        for i, parents in enumerate(self.structure.parents):
            if attended is None or attended[i]:
                yield i, tuple(x[parent] for parent in parents)

    def compute_likelihood(self, x, c, attended=None):
        return math.prod(
            (self.counts[c, i, context, x[i]] + self.alpha)
            / (self.counts[c, i, context] + self.structure.level_counts[i] * self.alpha)
            for i, context in self._iter_contexts(x, attended)
            if self.has_seen_all
        )

    def decay_counts(self, rate):
        self.counts = Counter({key: n * (1 - rate) for key, n in self.counts.items()})

    def count_example(self, x, c, attended=None):
        self.seen.add(c)
        for i, context in self._iter_contexts(x, attended):
            self.counts.update([(c, i, context), (c, i, context, x[i])])
