"""The ideal observer against count dictionaries in plain Python, which must give equal scores."""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.support import measure_min_seconds, print_header, print_row
from catfit.models.observers.ideal import run_ideal_observer
from catfit.models.observers.kittur import CONDITIONS, KitturExperiment
from catfit.models.observers.structure import FeatureTrials

PARTICIPANT_COUNT = 200  # with 600 trials each
ROUND_COUNT = 5


def compute_scores_in_python(trials: FeatureTrials) -> list[float]:
    """Score each trial with alpha = 1, equal priors and full feedback. Integers keep ties exact."""
    structure, scores = trials.structure, []
    categories = range(structure.category_count)
    for start, end in pairwise(trials.starts.tolist()):
        # For each feature, context and category: the count of each level, then their total.
        tables: list[dict[tuple[int, ...], list[list[int]]]] = [
            defaultdict(partial(_create_prior_counts, level_count, structure.category_count))
            for level_count in structure.level_counts
        ]
        features = list(zip(tables, structure.parents, strict=True))
        unseen_categories = set(categories)
        stimuli, targets = trials.features[start:end].tolist(), trials.target[start:end].tolist()
        for stimulus, target in zip(stimuli, targets, strict=True):
            cells = [
                (table[tuple([stimulus[i] for i in parents]) if parents else ()], level)
                for (table, parents), level in zip(features, stimulus, strict=True)
            ]
            best_categories, best_numerator, best_denominator = [], 0, 1
            for category in categories:
                numerator = denominator = 1
                for counts, level in () if unseen_categories else cells:
                    numerator *= counts[category][level]
                    denominator *= counts[category][-1]
                difference = numerator * best_denominator - best_numerator * denominator
                if difference > 0:
                    best_categories = [category]
                    best_numerator, best_denominator = numerator, denominator
                elif difference == 0:
                    best_categories.append(category)
            scores.append((target in best_categories) / len(best_categories))
            unseen_categories.discard(target)
            for counts, level in cells:
                counts[target][level] += 1
                counts[target][-1] += 1
    return scores


def _create_prior_counts(level_count: int, category_count: int) -> list[list[int]]:
    return [[1] * level_count + [level_count] for _ in range(category_count)]


def main(arguments: argparse.Namespace) -> None:
    print_header("condition", "catfit, million trials a second", "plain Python", "× Python")
    for condition in CONDITIONS:
        rng = np.random.default_rng(0)
        trials = KitturExperiment().draw_trials(condition, PARTICIPANT_COUNT, rng)
        assert run_ideal_observer(trials).score.tolist() == compute_scores_in_python(trials)
        implementations: dict[str, Callable[[], object]] = {
            "catfit": partial(run_ideal_observer, trials),
            "Python": partial(compute_scores_in_python, trials),
        }
        catfit_rate, python_rate = (
            len(trials.target) / seconds / 1e6
            for seconds in measure_min_seconds(implementations, ROUND_COUNT).values()
        )
        print_row(
            " ".join(condition),
            f"{catfit_rate:.1f}",
            f"{python_rate:.2f}",
            f"{catfit_rate / python_rate:.0f}",
        )
