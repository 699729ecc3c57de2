"""Simulate candidates on seeded replications of a design, and pool their statistics."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.chunks import PACKS_PER_CHUNK, Chunk, iter_chunks
from catfit.models.core.design import Design
from catfit.models.core.estimates import (
    COARSE_GROUP_COUNT,
    Array,
    Estimates,
    Replications,
    concatenate_by_name,
)
from catfit.models.core.learner import LearnerSpec
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.statistic import (
    CustomStatistic,
    PackedTrials,
    compute_jackknife_errors,
    split_into_groups,
)
from catfit.models.core.task import LearningTask
from catfit.models.core.trials import RecordedTrials
from catfit.models.kernels.packing import allocate_packed, unpack_lanes
from catfit.models.kernels.simulation import SimulationKernel, SimulationOutput

# Candidates are simulated in batches whose sums have at most this many entries.
_MAX_BATCH_ENTRIES = 2**23


class Simulator[M: LearnerSpec]:
    """An `Estimator` that simulates `model`, a result of `task.add_task_parameters`.

    On a recorded design, a candidate may instead have one row for each participant. Every method
    raises `CapacityError` if the learner exceeds its capacity.
    """

    def __init__(
        self,
        model: M,
        task: LearningTask[M],
        design: Design,
        custom_statistics: Mapping[str, CustomStatistic] | None = None,
    ) -> None:
        self._model, self._task, self._design = model, task, design
        self._accumulator = task.create_accumulator(design, custom_statistics or {})
        self._kernel = self._create_kernel(self._accumulator.needs_detail)

    def estimate_cost(self, replication_count: int) -> float:
        work_per_trial = self._task.build_program(self._model, self._design).work_per_trial
        return 1.5 * replication_count * self._design.trial_count * work_per_trial

    def estimate_statistics(
        self,
        candidates: Array,
        replications: Replications,
        with_standard_errors: bool = True,
        with_controls: bool = True,
    ) -> Estimates:
        by_replication = with_standard_errors and not replications.coarse
        shape = self._get_sums_shape(with_controls, by_replication)
        batch_size = max(1, _MAX_BATCH_ENTRIES // (math.prod(shape) * COARSE_GROUP_COUNT))
        batches = [
            self._estimate_batch(
                candidates[offset : offset + batch_size], replications, shape, with_standard_errors
            )
            for offset in range(0, len(candidates), batch_size)
        ]
        return Estimates(
            concatenate_by_name([batch.values for batch in batches]),
            concatenate_by_name([batch.standard_errors for batch in batches]),
            np.concatenate([batch.divergence_counts for batch in batches]),
        )

    def estimate_by_replication(
        self, candidate: Array, replications: Replications
    ) -> dict[str, Array]:
        parts, shape = [], self._get_sums_shape(with_controls=True, by_replication=True)
        for chunk in self._iter_chunks(replications):
            sums = allocate_packed((1, *shape), np.float64)
            self._accumulate_chunk(candidate, chunk, sums[0])
            groups = split_into_groups(self._accumulator, sums)[: chunk.replication_count, 0]
            values = self._accumulator.compute_statistics(groups)
            parts.append({name: value for name, value in values.items() if value.ndim == 1})
        return concatenate_by_name(parts)

    def iter_trial_arrays(
        self, candidate: Array, replications: Replications, traced: bool = False
    ) -> Iterator[dict[str, NDArray[Any]]]:
        """Yield the trials of each chunk, as arrays with the replications on axis 0.

        The keys are the fields of `Schedule`, the monitor's columns, `correct` and `response`, all
        of shape (replications, trials, ...); `replication`, `participant` and `diverged`, of shape
        (replications,); and `segment_edges`. The response is NaN where none is given. `traced`
        adds the paradigm's measurements of every category.
        """
        kernel = self._create_kernel(is_detailed=True, traced=traced)
        for chunk in self._iter_chunks(replications):
            output = kernel.run_schedule(_select_parameters(candidate, chunk), chunk.schedule)
            edges_shape = (len(output.diverged), *chunk.segment_edges.shape[1:])
            packed = {
                **chunk.schedule._asdict(),
                **output.columns,
                "correct": output.correct,
                "diverged": output.diverged,
                "participant": chunk.participants,
                "segment_edges": np.broadcast_to(chunk.segment_edges, edges_shape),
            }
            arrays = {name: unpack_lanes(x, chunk.replication_count) for name, x in packed.items()}
            arrays["response"][arrays["shown"] | arrays["missing"]] = np.nan
            arrays["replication"] = chunk.first_replication + np.arange(chunk.replication_count)
            yield arrays

    def iter_trial_tables(
        self, candidate: Array, replications: Replications
    ) -> Iterator[dict[str, Any]]:
        """Yield the columns of the trial table for each chunk. Absent values are masked."""
        segments, trial_indices = self._design.segments, np.arange(self._design.trial_count)
        blocks = np.append(0, np.array(segments.indices) % segments.block_count + 1)
        dimension_count = self._design.dimension_count
        stimulus_names = [f"stimulus_{d + 1}" for d in range(dimension_count)]
        for arrays in self.iter_trial_arrays(candidate, replications):
            flat = {name: array.ravel() for name, array in arrays.items()}
            segment = [
                np.searchsorted(edges[:-1], trial_indices, "right")
                for edges in arrays["segment_edges"]
            ]
            has_stimulus = flat["shown"] | self._task.response.presents_stimuli
            stimuli = flat["stimulus"].reshape(-1, dimension_count).T.astype(np.float64)
            columns = {
                "participant": np.repeat(arrays["replication"] + 1, len(trial_indices)),
                "trial": np.tile(trial_indices + 1, len(segment)),
                "phase": np.where(flat["practice"], "practice", "main"),
                "block": np.where(flat["practice"], 0, blocks[np.concatenate(segment)]),
                "target": flat["target"].astype(np.int64),
                **{
                    name if dimension_count > 1 else "stimulus": np.ma.array(x, mask=~has_stimulus)
                    for name, x in zip(stimulus_names, stimuli, strict=True)
                },
                "response": np.ma.array(
                    flat["response"].astype(np.float64), mask=flat["shown"] | flat["missing"]
                ),
                **{name: flat[name].astype(np.float64) for name in self._task.table_columns},
            }
            # A recorded design has placeholders in its gaps and after a shorter participant's end.
            is_trial = flat["valid"] | flat["feedback"]
            yield columns if is_trial.all() else {name: x[is_trial] for name, x in columns.items()}

    def simulate_responses(self, candidate: Array, replications: Replications) -> RecordedTrials:
        """Return the design's recorded trials with simulated responses, one set per replication.

        Raises:
            TypeError: If the design is not a `RecordedDesign`.
        """
        if not isinstance(self._design, RecordedDesign):
            raise TypeError(f"responses need a RecordedDesign, not {type(self._design).__name__}")
        trials, length = self._design.trials, self._design.recorded_length
        participants, responses = [], []
        for arrays in self.iter_trial_arrays(candidate, replications):
            is_present = np.arange(length) < trials.lengths[arrays["participant"], None]
            participants.append(arrays["participant"])
            responses.append(arrays["response"][:, -length:][is_present])
        selected = trials.select_participants(np.concatenate(participants))
        return selected.replace_responses(np.concatenate(responses).astype(np.float64))

    def _create_kernel(self, is_detailed: bool, traced: bool = False) -> SimulationKernel:
        program = self._task.build_program(self._model, self._design, traced)
        return SimulationKernel(program, PACKS_PER_CHUNK, self._design.trial_count, is_detailed)

    def _iter_chunks(self, replications: Replications) -> Iterator[Chunk]:
        return iter_chunks(self._design, self._task.response, replications)

    def _get_sums_shape(self, with_controls: bool, by_replication: bool) -> tuple[int, ...]:
        version_count = 1 + (self._accumulator.control_count if with_controls else 0)
        return version_count, PACKS_PER_CHUNK if by_replication else 1, self._accumulator.size

    def _estimate_batch(
        self,
        candidates: Array,
        replications: Replications,
        shape: tuple[int, ...],
        with_standard_errors: bool,
    ) -> Estimates:
        sums = allocate_packed((len(candidates), *shape), np.float64)
        divergence_counts = np.zeros(len(candidates), np.int64)
        for chunk in self._iter_chunks(replications):
            for index, candidate in enumerate(candidates):
                diverged = self._accumulate_chunk(candidate, chunk, sums[index]).diverged.ravel()
                divergence_counts[index] += np.count_nonzero(diverged[: chunk.replication_count])
        groups = split_into_groups(self._accumulator, sums)[: replications.count]
        with np.errstate(all="ignore"):
            # A sequential sum does not depend on how the candidates are batched.
            values = self._accumulator.compute_statistics(reduce(np.add, groups))
        errors = compute_jackknife_errors(self._accumulator, groups) if with_standard_errors else {}
        return Estimates(values, errors, divergence_counts)

    def _accumulate_chunk(self, candidate: Array, chunk: Chunk, sums: Array) -> SimulationOutput:
        schedule = chunk.schedule
        output = self._kernel.run_schedule(_select_parameters(candidate, chunk), schedule)
        trials = PackedTrials(
            schedule.target,
            schedule.valid,
            output.correct,
            schedule.stimulus,
            chunk.segment_edges,
            output.columns,
            {name: schedule.extra[:, :, i] for i, name in enumerate(self._design.extra_names)},
        )
        self._accumulator.add_trials(trials, sums[0])
        if len(sums) > 1:
            self._accumulator.add_controls(trials, chunk.shuffle, sums[1:])
        return output


def _select_parameters(candidate: Array, chunk: Chunk) -> Array:
    """Return shape (values, 1) for a shared candidate, or else (packs, values, lanes)."""
    if candidate.ndim == 1:
        return candidate[:, None]
    return candidate[chunk.participants].swapaxes(1, 2)
