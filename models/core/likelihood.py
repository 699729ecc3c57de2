"""The likelihood of recorded responses, each given all trials before it."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from functools import cache
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array, Estimates, IntArray, Replications
from catfit.models.core.learner import LearnerSpec, Sizes
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.response import ResponseModel
from catfit.models.core.statistic import Statistic
from catfit.models.core.task import LearningTask, Task
from catfit.models.core.trials import TrialSequences
from catfit.models.kernels.likelihood import (
    LikelihoodInput,
    Predictor,
    compute_predictions,
    sum_log_probabilities,
)
from catfit.models.kernels.program import Program, detect_error

LIKELIHOOD = Task(
    name="likelihood",
    statistics={
        "log_likelihood": Statistic("of the responses that were fitted", (-np.inf, 0)),
        "held_out_log_likelihood": Statistic(
            "of the held-out responses, conditional on all earlier trials", (-np.inf, 0)
        ),
    },
)
HELD_OUT_RUNAWAYS = "held_out_runaways"
EXCLUDED = -1  # the group index of a trial that is learned from but not scored
PARTIAL_SUM_COUNT = 128  # enough to estimate a curvature, whatever the trial count


class GroupScores(NamedTuple):
    """The result of `Likelihood.score_groups`.

    Attributes:
        log_likelihood: Shape (candidates, groups).
        divergence_groups: Shape (candidates, participants). The group of the first scored trial
            at whose end the model has diverged, or `EXCLUDED` if there is none.
    """

    log_likelihood: Array
    divergence_groups: NDArray[np.intp]


class TrialPredictions(NamedTuple):
    """The result of `Likelihood.predict_trials`. Each prediction is given all earlier trials.

    Attributes:
        log_probability: Of each response, shape (trials,). NaN where there is no valid one.
        distribution: For choices, shape (trials, categories): their probabilities, lapses
            included. For productions, shape (trials, 2): the mean and the SD of a non-lapse
            response. NaN after a divergence.
    """

    log_probability: Array
    distribution: Array


class Likelihood(ABC):
    """A model's log probabilities of the valid responses in `trials`.

    After a divergence, a participant's responses have only their lapse probability.

    Attributes:
        trials: The recorded trials.
        is_exact: Whether the values are free of Monte Carlo error.
    """

    trials: TrialSequences
    is_exact: ClassVar[bool]

    def compute_log_likelihood(self, parameters: Array, group_indices: IntArray) -> Array:
        """Sum the log probabilities by group.

        Args:
            parameters: Candidates, of shape (candidates, values).
            group_indices: The group of each trial, or `EXCLUDED`. Groups may be the fitted and
                held-out trials, participants, or single trials.

        Returns:
            Shape (candidates, `group_indices.max() + 1`).
        """
        group_count = int(group_indices.max()) + 1
        return self.score_groups(parameters, group_indices, group_count).log_likelihood

    def score_groups(
        self, parameters: Array, group_indices: IntArray, group_count: int
    ) -> GroupScores:
        """Return `compute_log_likelihood` for `group_count` groups, with the divergences.

        Raises:
            ValueError: If `group_indices` has the wrong shape or reaches `group_count`.
        """
        if group_indices.shape != self.trials.valid.shape or group_indices.max() >= group_count:
            raise ValueError(
                f"group_indices must hold {len(self.trials.valid)} indices below {group_count}"
            )
        return self._score_groups(
            parameters, np.ascontiguousarray(group_indices, np.intp), group_count
        )

    @abstractmethod
    def _score_groups(
        self, parameters: Array, group_indices: NDArray[np.intp], group_count: int
    ) -> GroupScores: ...

    @abstractmethod
    def predict_trials(self, candidate: Array, first_participant: int = 0) -> TrialPredictions:
        """Return the predictions of one candidate, of shape (values,), for every trial.

        Args:
            first_participant: If `trials` are consecutive participants of a larger set, the index
                of the first. An estimate then uses the same random numbers as for that set.
        """

    @abstractmethod
    def estimate_cost(self, replication_count: int) -> float:
        """Return the approximate nanoseconds for one candidate."""

    def with_replications(self, replications: Replications) -> Self:
        """Return a copy with this particle count and seed. An exact likelihood ignores them."""
        return self

    def with_native_precision(self) -> Self:
        """Return a copy that computes in the model's precision instead of float64."""
        return self


class LearnerLikelihood[M: LearnerSpec](Likelihood):
    """The exact likelihood of `model`, a result of `task.add_task_parameters`, in float64.

    Scoring raises `CapacityError` if the learner exceeds its capacity.
    """

    is_exact = True

    def __init__(self, model: M, task: LearningTask[M], design: RecordedDesign) -> None:
        self.trials, self._model, self._response = design.trials, model, task.response
        self._program = task.build_program(replace(model, precision="float64"), design)
        self._native_program = task.build_program(model, design)
        bins = design.trials.compute_bins()
        lapse_probability = task.response.compute_lapse_probabilities(
            bins, design.category_count, design.grid
        )
        self._input = _build_input(design, self._program, bins, lapse_probability)

    def estimate_cost(self, replication_count: int) -> float:
        assumed_count = self._input.starts[0] * self.trials.participant_count
        return 4.0 * self._program.work_per_trial * float(len(self.trials.valid) + assumed_count)

    def predict_trials(self, candidate: Array, first_participant: int = 0) -> TrialPredictions:
        predictor = _build_predictor(self._response, self._model, self._program.sizes)
        log_probability, distribution = compute_predictions(
            self._program, predictor, self._input, candidate
        )
        return TrialPredictions(np.where(self.trials.valid, log_probability, np.nan), distribution)

    def with_native_precision(self) -> Self:
        likelihood = copy(self)
        likelihood._program = self._native_program
        return likelihood

    def _score_groups(
        self, parameters: Array, group_indices: NDArray[np.intp], group_count: int
    ) -> GroupScores:
        return GroupScores._make(
            sum_log_probabilities(
                self._program, self._input, parameters, group_indices, group_count
            )
        )


class LikelihoodEstimator:
    """An `Estimator` of the statistics of `LIKELIHOOD`.

    Each participant's blocks from `first_held_out_block` on are held out; it is one number, or one
    for each trial. Held-out trials have no influence on `log_likelihood` or `divergence_counts`.
    The value `held_out_runaways` counts the participants who diverge among them.
    """

    def __init__(
        self, likelihood: Likelihood, first_held_out_block: int | NDArray[np.int32]
    ) -> None:
        self.likelihood, self._native_likelihood = likelihood, likelihood.with_native_precision()
        is_held_out = likelihood.trials.block >= first_held_out_block
        is_fitted = likelihood.trials.valid & ~is_held_out
        self._statistic_indices = is_held_out.astype(np.intp)
        self._partial_sum_indices = np.where(
            is_fitted, is_fitted.cumsum() % PARTIAL_SUM_COUNT, EXCLUDED
        )

    def estimate_cost(self, replication_count: int) -> float:
        return self.likelihood.estimate_cost(replication_count)

    def estimate_statistics(
        self,
        candidates: Array,
        replications: Replications,
        with_standard_errors: bool = True,
        with_controls: bool = True,
    ) -> Estimates:
        likelihood = self.likelihood.with_replications(replications)
        sums, divergence_groups = likelihood.score_groups(candidates, self._statistic_indices, 2)
        values = dict(zip(LIKELIHOOD.statistics, sums.T, strict=True))
        error = np.full(len(candidates), 0.0 if likelihood.is_exact else np.nan)
        errors = dict.fromkeys(values, error) if with_standard_errors else {}
        values[HELD_OUT_RUNAWAYS] = (divergence_groups == 1).sum(axis=1, dtype=np.float64)
        return Estimates(values, errors, (divergence_groups == 0).sum(axis=1))

    def estimate_by_replication(
        self, candidate: Array, replications: Replications
    ) -> dict[str, Array]:
        return self.estimate_statistics(candidate[None], replications).values

    def compute_partial_sums(self, candidates: Array, native_precision: bool) -> Array:
        """Return `log_likelihood` split into shape (candidates, `PARTIAL_SUM_COUNT`).

        A candidate that diverges gets NaN. `native_precision` uses the model's precision; float32
        is about three times as fast.
        """
        likelihood = self._native_likelihood if native_precision else self.likelihood
        sums, divergence_groups = likelihood.score_groups(
            candidates, self._partial_sum_indices, PARTIAL_SUM_COUNT
        )
        sums[(divergence_groups != EXCLUDED).any(axis=1)] = np.nan
        return sums


@cache
def _build_predictor(response: ResponseModel, model: LearnerSpec, sizes: Sizes) -> Predictor:
    """Cached, since each new instance would load its kernel again."""
    return response.build_predictor(model.to_learner(), sizes)


def _build_input(
    design: RecordedDesign, program: Program, bins: Array, lapse_probability: Array
) -> LikelihoodInput:
    """Derive exemplars and labels from recorded responses, as simulation does from sampled ones."""
    columns, assumed_count = design.columns, design.assumed_trial_count
    functions, target = program.response, columns.target.astype(np.float64)
    response = np.append(np.full(assumed_count, np.nan), design.trials.response)
    category, correct = functions.derive_label(target, response, columns.shown)
    exemplar = functions.derive_coordinate(
        columns.stimulus, response[:, None], columns.shown[:, None]
    )
    return LikelihoodInput(
        starts=design.trials.starts + assumed_count,
        target=target,
        stimulus=columns.stimulus,
        exemplar=exemplar,
        category=category,
        practice=columns.practice,
        error=detect_error(correct, columns.shown, columns.missing),
        feedback=columns.feedback,
        valid=design.trials.valid,
        bins=bins,
        lapse_probability=lapse_probability,
        response=np.where(columns.shown, np.nan, response)
        if program.reads_columns
        else np.empty(0),
        extra=np.ascontiguousarray(columns.extra) if program.extra_names else np.empty((0, 0)),
    )
