"""The bounded observer: the ideal one, with limits on memory, updating, attention and response.

At its defaults it is the ideal observer, except that it breaks ties at random.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.parameters import ModelSpec, Parameter
from catfit.models.core.response import LAPSE
from catfit.models.kernels.compilation import inlined
from catfit.models.observers.structure import FeatureTrials


@dataclass(frozen=True, kw_only=True)
class ObserverSpec(ModelSpec):
    """A model whose candidates are `ObserverParameters`."""


BOUNDED_OBSERVER = ObserverSpec(
    name="bounded-observer",
    description="the ideal observer of discrete features, with cognitive limits",
    parameters=(
        Parameter(
            "forgetting",
            "proportion of every count lost each trial",
            0,
            1e-3,
            0.9,
            most=0.99,
            scale="log",
        ),
        Parameter(
            "missed_updates",
            "probability of not learning from a trial",
            0,
            0,
            0.95,
            most=1,
            scale="linear",
        ),
        Parameter(
            "attention",
            "probability of attending to each input on a trial",
            1,
            0.1,
            1,
            most=1,
            scale="log",
        ),
        Parameter(
            "relation_attention",
            "factor on attention for relations",
            1,
            0.1,
            1,
            searched=False,
            scale="log",
        ),
        Parameter(
            "temperature", "responses follow posterior^(1 / temperature)", 0, 0.01, 3, scale="log"
        ),
        LAPSE,
        Parameter(
            "alpha",
            "the Dirichlet prior",
            1,
            0.01,
            100,
            searched=False,
            least=1e-6,
            most=1e6,
            scale="log",
        ),
    ),
)
_TIE_TOLERANCE = 1e-11  # between log probabilities


class ObserverParameters(NamedTuple):
    """One candidate of `BOUNDED_OBSERVER`."""

    forgetting: float
    missed_updates: float
    attention: float
    relation_attention: float
    temperature: float
    lapse: float
    alpha: float


class StimulusArrays(NamedTuple):
    """The parts of `FeatureTrials` that compiled code reads."""

    total_rows: NDArray[np.int32]
    features: NDArray[np.uint16]
    target: NDArray[np.int16]
    feedback: NDArray[np.bool_]
    level_counts: NDArray[np.int64]
    is_relation: NDArray[np.bool_]

    @staticmethod
    def from_trials(trials: FeatureTrials, relation_indices: tuple[int, ...]) -> StimulusArrays:
        level_counts = np.array(trials.structure.level_counts)
        is_relation = np.isin(np.arange(len(level_counts)), relation_indices)
        total_rows = trials.structure.find_total_rows(trials.features)
        return StimulusArrays(
            total_rows, trials.features, trials.target, trials.feedback, level_counts, is_relation
        )


# `counts` has the rows of a `FeatureStructure`, and a last row that flags the categories seen.
# Decaying every count on every trial would be slow. Instead, each new example gets a larger
# `weight` than the previous one, and the prior is scaled to match.


@inlined
def draw_uniform(seed: np.uint64, t: int, slot: int) -> float:
    """Return the SplitMix64 number at (`t`, `slot`), so that all candidates get the same one."""
    z = seed + np.uint64((t << 12) + slot + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


RESPONSE_SLOT, UPDATE_SLOT, FIRST_INPUT_SLOT = range(3)


@inlined
def sample_attention(
    attended: NDArray[np.bool_],
    stimuli: StimulusArrays,
    parameters: ObserverParameters,
    seed: Any,
    step: int,
) -> None:
    """Set `attended` to whether each input is encoded on this step."""
    for i in range(len(attended)):
        factor = parameters.relation_attention if stimuli.is_relation[i] else 1.0
        rate = parameters.attention * factor
        attended[i] = rate >= 1 or draw_uniform(seed, step, FIRST_INPUT_SLOT + i) < rate


@inlined
def compute_response_probabilities(
    probabilities: Array,
    counts: Array,
    weight: float,
    attended: NDArray[np.bool_],
    stimuli: StimulusArrays,
    t: int,
    parameters: ObserverParameters,
) -> None:
    """Set `probabilities` to those of each response on trial `t`, lapses included."""
    prior, category_count = parameters.alpha * weight, len(probabilities)
    has_seen_all, max_log_likelihood = True, -np.inf
    for c in range(category_count):
        has_seen_all &= counts[-1, c] > 0
    for c in range(category_count):
        product, log_offset = 1.0, 0.0
        for i in range(len(attended) if has_seen_all else 0):
            row = stimuli.total_rows[t, i]
            numerator = counts[row + 1 + stimuli.features[t, i], c] + prior
            ratio = numerator / (counts[row, c] + prior * stimuli.level_counts[i])
            product *= ratio if attended[i] else 1.0
            if product < 1e-200:
                product, log_offset = 1.0, log_offset + np.log(product)
        probabilities[c] = log_offset + np.log(product)
        max_log_likelihood = max(max_log_likelihood, probabilities[c])
    total, lapse = 0.0, parameters.lapse
    for c in range(category_count):
        gap = max_log_likelihood - probabilities[c]
        probabilities[c] = 1.0 if gap < _TIE_TOLERANCE else np.exp(-gap / parameters.temperature)
        total += probabilities[c]
    for c in range(category_count):
        probabilities[c] = (1 - lapse) * probabilities[c] / total + lapse / category_count


@inlined
def update_counts(
    counts: Array,
    weight: float,
    attended: NDArray[np.bool_],
    stimuli: StimulusArrays,
    t: int,
    parameters: ObserverParameters,
    draw: float,
) -> float:
    """Apply forgetting, count trial `t` unless `draw` misses it, and return the new weight."""
    weight /= 1 - parameters.forgetting
    if weight > 1e100:
        counts[:-1] /= weight
        weight = 1.0
    if stimuli.feedback[t] and draw >= parameters.missed_updates:
        c = stimuli.target[t]
        counts[-1, c] = 1
        for i in range(len(attended)):
            increment = weight if attended[i] else 0.0
            counts[stimuli.total_rows[t, i], c] += increment
            counts[stimuli.total_rows[t, i] + 1 + stimuli.features[t, i], c] += increment
    return weight
