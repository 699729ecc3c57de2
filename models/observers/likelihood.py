"""The likelihood of recorded responses under the bounded observer."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import EXCLUDED, GroupScores, Likelihood, TrialPredictions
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
from catfit.models.observers.structure import FeatureTrials

_MAX_PARTICLE_ENTRIES = 100_000_000  # in the count tables of all particles together
_DEFAULT_PARTICLES = Replications(count=1024, seed=0)


class ParticleLikelihood(Likelihood):
    """A bootstrap particle filter over the observer's latent attention and missed updates.

    Its estimate of the likelihood is unbiased, and exact for a candidate without latent events.
    `with_replications` sets the particle count and the seed, by default 1,024 and 0. Scoring raises
    `InputError` if the particles' count tables would be too large.
    """

    trials: FeatureTrials
    is_exact = False

    def __init__(self, trials: FeatureTrials, relation_indices: tuple[int, ...]) -> None:
        self.trials, self._particles = trials, _DEFAULT_PARTICLES
        self._stimuli = StimulusArrays.from_trials(trials, relation_indices)
        self._counts_shape = trials.structure.row_count + 1, trials.structure.category_count

    def estimate_cost(self, replication_count: int) -> float:
        return 5.0 * replication_count * self.trials.features.size * self._counts_shape[1]

    def with_replications(self, replications: Replications) -> Self:
        likelihood = copy(self)
        likelihood._particles = replications
        return likelihood

    def predict_trials(self, candidate: Array, first_participant: int = 0) -> TrialPredictions:
        trial_count, seeds = len(self.trials.valid), self._draw_seeds(first_participant)
        sums, distribution = np.zeros(trial_count), np.zeros((trial_count, self._counts_shape[1]))
        self._filter_candidate(candidate, np.arange(trial_count), seeds, sums, distribution)
        return TrialPredictions(np.where(self.trials.valid, sums, np.nan), distribution)

    def _score_groups(
        self, parameters: Array, group_indices: NDArray[np.intp], group_count: int
    ) -> GroupScores:
        seeds, sums = self._draw_seeds(0), np.zeros((len(parameters), group_count))
        for row, candidate_sums in zip(parameters, sums, strict=True):
            self._filter_candidate(row, group_indices, seeds, candidate_sums, np.empty((0, 0)))
        # Counts cannot diverge.
        return GroupScores(sums, np.full((len(parameters), len(seeds)), EXCLUDED))

    def _draw_seeds(self, first_participant: int) -> NDArray[np.uint64]:
        rng, participant_count = self._particles.create_generator(), self.trials.participant_count
        seeds = rng.integers(2**63, size=first_participant + participant_count, dtype=np.uint64)
        return seeds[first_participant:]

    def _filter_candidate(
        self,
        row: Array,
        group_indices: NDArray[np.intp],
        seeds: NDArray[np.uint64],
        sums: Array,
        predictions: Array,
    ) -> None:
        """Add to `sums`, and to `predictions`, of shape (trials, categories) unless it is empty."""
        trials, candidate = self.trials, ObserverParameters(*row.tolist())
        min_attention = candidate.attention * min(1, candidate.relation_attention)
        is_deterministic = min_attention >= 1 and not candidate.missed_updates
        particle_count = 1 if is_deterministic else self._particles.count
        if (entry_count := particle_count * np.prod(self._counts_shape)) > _MAX_PARTICLE_ENTRIES:
            raise InputError(
                f"{particle_count:,} particles need {entry_count:,} counts for these features, "
                f"over the limit of {_MAX_PARTICLE_ENTRIES:,}; use fewer replications"
            )
        buffers = np.empty((2, particle_count, *self._counts_shape))
        recorded = trials.starts, trials.response, trials.valid, group_indices, seeds
        _run_filter(self._stimuli, *recorded, candidate, buffers, sums, predictions)


@compile_cached
def _run_filter(
    stimuli: StimulusArrays,
    starts: NDArray[np.int64],
    response: NDArray[np.int16],
    valid: NDArray[np.bool_],
    groups: NDArray[np.intp],
    seeds: NDArray[np.uint64],
    parameters: ObserverParameters,
    buffers: Array,
    sums: Array,
    predictions: Array,
) -> None:
    particles, resampled, writes_predictions = buffers[0], buffers[1], len(predictions) > 0
    particle_count, probabilities = len(particles), np.empty(particles.shape[2])
    attended, importance = np.empty(len(stimuli.level_counts), np.bool_), np.empty(particle_count)
    for participant in range(len(starts) - 1):
        particles[:], importance[:] = 0, 1 / particle_count
        seed, weight, step = seeds[participant], 1.0, 0
        for t in range(starts[participant], starts[participant + 1]):
            next_weight = weight
            for particle in range(particle_count):
                step, counts = step + 1, particles[particle]
                sample_attention(attended, stimuli, parameters, seed, step)
                if valid[t] or writes_predictions:
                    compute_response_probabilities(
                        probabilities, counts, weight, attended, stimuli, t, parameters
                    )
                if writes_predictions:
                    for c in range(len(probabilities)):
                        predictions[t, c] += importance[particle] * probabilities[c]
                if valid[t]:
                    importance[particle] *= probabilities[response[t]]
                draw = draw_uniform(seed, step, UPDATE_SLOT)
                next_weight = update_counts(counts, weight, attended, stimuli, t, parameters, draw)
            weight, total = next_weight, float(importance.sum())
            if valid[t] and groups[t] >= 0:
                sums[groups[t]] += np.log(total)
            if total == 0:  # an impossible response; other groups still need the later trials
                importance[:], total = 1 / particle_count, 1.0
            sum_of_squares = 0.0
            for particle in range(particle_count):
                importance[particle] /= total
                sum_of_squares += importance[particle] ** 2
            if sum_of_squares * particle_count > 2:  # the effective sample size is under half
                # Systematic resampling.
                offset = draw_uniform(seed, step, RESPONSE_SLOT)
                source, cumulative = 0, importance[0]
                for particle in range(particle_count):
                    position = particle + offset
                    while cumulative * particle_count < position and source < particle_count - 1:
                        source += 1
                        cumulative += importance[source]
                    for row in range(particles.shape[1]):
                        for c in range(particles.shape[2]):
                            resampled[particle, row, c] = particles[source, row, c]
                particles, resampled = resampled, particles
                importance[:] = 1 / particle_count
