"""The ideal observer: it selects the most probable category, then learns from the true label."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.estimates import Array
from catfit.models.kernels.compilation import compile_cached, inlined
from catfit.models.observers.structure import FeatureTrials

# Categories whose probabilities are within this relative distance are compared in integers.
_TIE_TOLERANCE = 1e-9
_LIMB_BASE = 2**20  # of long integers; it leaves 42 bits for a factor
MAX_DENOMINATOR = 10**6
_BATCH_TRIAL_COUNT = 2**16  # keeps the row indices in the CPU cache


class IdealObserverOutput(NamedTuple):
    """The ideal observer's prediction for each trial."""

    posterior: Array  # (trials, categories), before the trial's label is seen
    score: Array  # 1 / n if the target is among the n most probable categories, or else 0


def run_ideal_observer(
    trials: FeatureTrials, alpha: float = 1.0, prior: Sequence[float] | None = None
) -> IdealObserverOutput:
    """Run a new ideal observer on each participant's trials.

    Until it has seen every category, its posterior is the prior and all categories are tied.

    Args:
        trials: The stimuli and their labels.
        alpha: The Dirichlet prior of every count. It is converted to a fraction, for exact ties.
        prior: The relative prior probability of each category, converted likewise.

    Raises:
        InputError: If `alpha` or `prior` is out of range.
    """
    structure = trials.structure
    if not 1 / MAX_DENOMINATOR <= alpha <= MAX_DENOMINATOR:
        raise InputError(f"alpha must lie between 1e-06 and 1e+06, not {alpha:g}")
    # A count plus its prior, times the denominator, must fit in the 42 bits of a factor.
    max_count = int(trials.lengths.max(initial=1)) + math.ceil(alpha * max(structure.level_counts))
    alpha_fraction = Fraction(alpha).limit_denominator(min(MAX_DENOMINATOR, 2**42 // max_count))
    prior_weights = np.array([1] * structure.category_count if prior is None else prior, float)
    is_valid = (
        prior_weights.shape == (structure.category_count,) and np.isfinite(prior_weights).all()
    )
    if not (is_valid and 0 < prior_weights.max() / 1e12 <= prior_weights.min()):
        raise InputError(
            f"the prior must have a positive weight for each of {structure.category_count} "
            "categories, within a factor of 1e12 of each other"
        )
    # Equal priors stay equal, and simple ratios stay exact, whatever the number of categories.
    ratios = [
        Fraction(weight).limit_denominator(1000) for weight in prior_weights / prior_weights.min()
    ]
    common_denominator = min(math.lcm(*(ratio.denominator for ratio in ratios)), MAX_DENOMINATOR)
    weights = np.array([round(ratio * common_denominator) for ratio in ratios], np.int64)

    output = IdealObserverOutput(
        np.empty((len(trials.target), len(weights))), np.empty(len(trials.target))
    )
    counts = np.zeros((structure.row_count, structure.category_count), np.int32)
    model_arguments = (
        np.array(structure.level_counts),
        alpha_fraction.numerator,
        alpha_fraction.denominator,
        weights,
    )
    batch_starts = np.searchsorted(
        trials.starts, np.arange(0, trials.starts[-1], _BATCH_TRIAL_COUNT)
    )
    for first, last in pairwise(np.union1d(batch_starts, [trials.participant_count])):
        rows = slice(trials.starts[first], trials.starts[last])
        features = trials.features[rows]
        inputs = (
            structure.find_total_rows(features),
            features,
            trials.target[rows],
            trials.feedback[rows],
        )
        out = output.posterior[rows], output.score[rows]
        _score_trials(
            trials.starts[first : last + 1] - rows.start, *inputs, *model_arguments, counts, *out
        )
    return output


@inlined
def _multiply_limbs(limbs: NDArray[np.int64], limb_count: int, factor: int) -> int:
    """Multiply the long integer `limbs` by `factor` in place, and return its new limb count."""
    index, carry = 0, 0
    while index < limb_count or carry:
        carry += (limbs[index] if index < limb_count else 0) * factor
        limbs[index], carry = carry % _LIMB_BASE, carry // _LIMB_BASE
        index += 1
    return index


@inlined
def _compare_exactly(first: int, second: int, terms: Any, limbs: NDArray[np.int64]) -> int:
    """Return an integer with the sign of the first category's posterior minus the second's."""
    numerators, denominators, weights = terms
    lengths = [1, 1]
    for side, (category, other_category) in enumerate(((first, second), (second, first))):
        limbs[side, 0] = 1
        lengths[side] = _multiply_limbs(limbs[side], 1, weights[category])
        for feature in range(len(numerators)):
            lengths[side] = _multiply_limbs(
                limbs[side], lengths[side], numerators[feature, category]
            )
            lengths[side] = _multiply_limbs(
                limbs[side], lengths[side], denominators[feature, other_category]
            )
    if lengths[0] != lengths[1]:
        return lengths[0] - lengths[1]
    for index in range(lengths[0] - 1, -1, -1):
        if limbs[0, index] != limbs[1, index]:
            return int(limbs[0, index] - limbs[1, index])
    return 0


@compile_cached
def _score_trials(
    starts: NDArray[np.int64],
    total_rows: NDArray[np.int32],
    features: NDArray[np.uint16],
    target: NDArray[np.int16],
    feedback: NDArray[np.bool_],
    level_counts: NDArray[np.int64],
    numerator: int,
    denominator: int,
    weights: NDArray[np.int64],
    counts: NDArray[np.int32],
    posterior: Array,
    score: Array,
) -> None:
    category_count, feature_count = len(weights), len(level_counts)
    numerators = np.empty((feature_count, category_count), np.int64)
    denominators = np.empty_like(numerators)
    limbs = np.empty((2, 6 * feature_count + 6), np.int64)
    odds, exponents = np.empty(category_count), np.empty(category_count, np.int64)
    seen = np.empty(category_count, np.bool_)
    for participant in range(len(starts) - 1):
        seen[:], unseen_count = False, category_count
        for t in range(starts[participant], starts[participant + 1]):
            for c in range(category_count):
                product, exponents[c] = float(weights[c]), 0
                for i in range(0 if unseen_count else feature_count):
                    row = total_rows[t, i]
                    numerators[i, c] = denominator * counts[row + 1 + features[t, i], c] + numerator
                    denominators[i, c] = denominator * counts[row, c] + numerator * level_counts[i]
                    product *= numerators[i, c] / denominators[i, c]
                    if product < 2.0**-500:  # many features would underflow
                        product, exponents[c] = product * 2.0**500, exponents[c] + 500
                odds[c] = product
            total, min_exponent = 0.0, exponents.min()
            for c in range(category_count):
                if exponents[c] > min_exponent:
                    odds[c] *= 2.0 ** float(min_exponent - exponents[c])
                total += odds[c]

            best, tie_count, is_correct = int(np.argmax(odds)), 0, False
            threshold = odds[best] * (1 - _TIE_TOLERANCE)
            for c in range(category_count):
                posterior[t, c] = odds[c] / total
                if unseen_count or odds[c] >= threshold:
                    comparison = 0
                    if tie_count and not unseen_count:
                        comparison = _compare_exactly(
                            c, best, (numerators, denominators, weights), limbs
                        )
                    if comparison > 0 or not tie_count:
                        best, tie_count, is_correct = c, 1, c == target[t]
                    elif comparison == 0:
                        tie_count, is_correct = tie_count + 1, is_correct or c == target[t]
            score[t] = is_correct / tie_count

            if feedback[t]:
                unseen_count -= not seen[target[t]]
                seen[target[t]] = True
                for i in range(feature_count):
                    counts[total_rows[t, i], target[t]] += 1
                    counts[total_rows[t, i] + 1 + features[t, i], target[t]] += 1
        # Clearing only the used rows keeps the time independent of the tables' size.
        for t in range(starts[participant], starts[participant + 1]):
            for i in range(feature_count):
                counts[total_rows[t, i], target[t]] = 0
                counts[total_rows[t, i] + 1 + features[t, i], target[t]] = 0
