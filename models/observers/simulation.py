"""Simulated responses of the bounded observer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.kernels.compilation import compile_cached
from catfit.models.observers.bounded import (
    RESPONSE_SLOT,
    UPDATE_SLOT,
    ObserverParameters,
    StimulusArrays,
    compute_response_probabilities,
    draw_uniform,
    sample_attention,
    update_counts,
)
from catfit.models.observers.criterion import Criterion, update_streak
from catfit.models.observers.structure import FeatureTrials

_UNREACHABLE_CRITERION = Criterion(block_length=1, block_count=-1, threshold=1.0)


class SeededTrials(NamedTuple):
    """Trials with a random seed for each participant, which all candidates share."""

    stimuli: StimulusArrays
    starts: NDArray[np.int64]
    seeds: NDArray[np.uint64]
    counts_shape: tuple[int, int]

    @staticmethod
    def from_trials(
        trials: FeatureTrials, rng: np.random.Generator, relation_indices: tuple[int, ...]
    ) -> SeededTrials:
        return SeededTrials(
            StimulusArrays.from_trials(trials, relation_indices),
            trials.starts,
            rng.integers(2**63, size=trials.participant_count, dtype=np.uint64),
            (trials.structure.row_count + 1, trials.structure.category_count),
        )


def simulate_responses(
    trials: FeatureTrials,
    parameters: ObserverParameters,
    rng: np.random.Generator,
    relation_indices: tuple[int, ...],
) -> FeatureTrials:
    """Return `trials` with a simulated, valid response on every trial.

    `relation_indices` are the features to which `relation_attention` applies.
    """
    seeded = SeededTrials.from_trials(trials, rng, relation_indices)
    _, response = simulate_to_criterion(
        *seeded, _UNREACHABLE_CRITERION, parameters, trials.participant_count
    )
    return replace(trials, response=response, valid=np.ones(len(response), np.bool_))


@compile_cached
def simulate_to_criterion(
    stimuli: StimulusArrays,
    starts: NDArray[np.int64],
    seeds: NDArray[np.uint64],
    counts_shape: tuple[int, int],
    criterion: Criterion,
    parameters: ObserverParameters,
    participant_count: int,
) -> tuple[Array, NDArray[np.int16]]:
    """Simulate the first `participant_count` participants of `SeededTrials` until criterion.

    Returns:
        Each participant's trials to criterion or NaN, and the responses, which are undefined
        after the criterion.
    """
    trial_counts = np.full(participant_count, np.nan)
    responses = np.empty(len(stimuli.target), np.int16)
    counts, probabilities = np.empty(counts_shape), np.empty(counts_shape[1])
    attended = np.empty(len(stimuli.level_counts), np.bool_)
    for participant in range(participant_count):
        counts[:] = 0
        seed, weight = seeds[participant], 1.0
        streak, score, remaining = 0, 0.0, criterion.block_length
        for step, t in enumerate(range(starts[participant], starts[participant + 1])):
            sample_attention(attended, stimuli, parameters, seed, step)
            compute_response_probabilities(
                probabilities, counts, weight, attended, stimuli, t, parameters
            )
            response, residual = 0, draw_uniform(seed, step, RESPONSE_SLOT) - probabilities[0]
            while residual >= 0 and response < len(probabilities) - 1:
                response += 1
                residual -= probabilities[response]
            responses[t] = response
            draw = draw_uniform(seed, step, UPDATE_SLOT)
            weight = update_counts(counts, weight, attended, stimuli, t, parameters, draw)

            score, remaining = score + (response == stimuli.target[t]), remaining - 1
            if not remaining:
                streak = update_streak(streak, score, criterion)
                score, remaining = 0.0, criterion.block_length
                if streak == criterion.block_count:
                    trial_counts[participant] = step + 1
                    break
    return trial_counts, responses
