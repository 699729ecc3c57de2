"""The abstract interface of a fit method, and helpers shared by its implementations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from catfit.config.identity import compute_digest, compute_identity
from catfit.config.study import Search, Study
from catfit.errors import InputError
from catfit.execution.executor import Executor
from catfit.execution.run import Run
from catfit.fitting.problem import Loss, Problem
from catfit.fitting.results import ModelFit, ModelRanking, ScoreDisplay, SearchResult
from catfit.fitting.streams import Stream
from catfit.fitting.uncertainty.density import DataDensity
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.trials import TrialSequences
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import BoundStudy
from catfit.reporting.results import Seconds, Summary

if TYPE_CHECKING:
    from catfit.fitting.resolved import ResolvedStudy

MAX_TRIALS_PER_FIT = 2_000_000  # because they are sent to a worker with each task
_CANDIDATES_PER_PARAMETER = 176
_TPE_CANDIDATES = 256  # TPE's cost per candidate grows with the number before it
_MAX_CANDIDATES = 100_000
GRADIENT_SAMPLER_MESSAGE = "the gradient sampler needs a learner's exact likelihood; use cmaes"


class FitInputs(NamedTuple):
    """The inputs of `FitMethod.conclude`, once every start of `problems` is stored in `run`."""

    resolved: ResolvedStudy
    problems: Sequence[Problem[Any]]
    run: Run
    executor: Executor
    resumed_candidate_count: int
    search_seconds: float


class SimulatedData(NamedTuple):
    """One simulated experiment, in the form in which a real one is fitted.

    Attributes:
        trials: The trials that replace the model's, or None to keep those.
        density: The density from which its intervals are sampled.
        has_assumed_tolerance: Whether a standard error was zero, and the study's tolerance is used.
    """

    loss: Loss
    trials: TrialSequences | None
    density: DataDensity
    has_assumed_tolerance: bool = False


class FitMethod(ABC):
    """Defines the loss, concludes a search, and tells the analyses how to treat its fits.

    Attributes:
        name: The study's `method`.
        section: A section of the study whose presence implies this method.
        result_type: The return type of `conclude`.
        needs_response_bins: Whether recorded responses must be loaded with their bins.
        reserved_columns: Further columns of its tables, which no parameter may be named after.
        loss_per_chi_square: The increase in loss that corresponds to one unit of χ².
        density_descriptions: The `description` of each density that it builds, by name.
    """

    name: str
    section: str | None = None
    result_type: type[SearchResult]
    needs_response_bins = False
    reserved_columns: tuple[str, ...] = ()
    loss_per_chi_square = 1.0
    density_descriptions: Mapping[str, str]

    # Resolving a study.

    @abstractmethod
    def validate_study(self, bound: BoundStudy) -> None:
        """Raise an `InputError` if this method cannot fit the study."""

    def bind_conditions(self, bound: BoundStudy) -> BoundStudy:
        """Return the valid study `bound`, with a model of all its cells if one fit spans them."""
        return bound

    def get_extra_free_parameters(self, model: BoundModel) -> set[str]:
        """Return parameters that this method searches by default, although the model does not."""
        return set()

    @abstractmethod
    def get_default_budget(self, bound: BoundStudy, free_count: int) -> dict[str, Any]:
        """Return the defaults of `Search` that differ for this method and study."""

    @abstractmethod
    def resolve_settings(self, bound: BoundStudy, needs_targets: bool) -> dict[str, Any]:
        """Return the study's keys whose defaults this method writes out."""

    def derive_statistics_study(self, study: Study) -> Study | None:
        """Return the study that a map uses in place of a resolved `study`, if it needs another."""
        return None

    # Fitting.

    @abstractmethod
    def build_loss(self, study: Study, model: BoundModel) -> Loss:
        """Return the loss of a resolved study."""

    def build_problems(self, resolved: ResolvedStudy) -> list[Problem[Any]]:
        """Return the separate fits of a run. Each `fit_id` is its index."""
        return [resolved.build_problem()]

    def count_independent_starts(self, study: Study, problem_count: int, start_count: int) -> int:
        """Return how many of each fit's first starts use no warm starts from the other fits."""
        return start_count

    @abstractmethod
    def conclude(self, inputs: FitInputs) -> SearchResult:
        """Select the best fits, write this method's tables, and return the result."""

    def has_current_tables(self, resolved: ResolvedStudy, stored: SearchResult) -> bool:
        """Return whether the tables of `stored` agree with what a run's identity omits."""
        return True

    @abstractmethod
    def describe_procedure(self, study: Study) -> list[str]:
        """Return sentences on the loss and the search, for a report's methods."""

    # Intervals.

    @abstractmethod
    def build_density(self, resolved: ResolvedStudy) -> DataDensity:
        """Return the density of the data, from which intervals are sampled."""

    # Comparing and recovering models.

    @abstractmethod
    def compute_selection_score(self, problem: Problem[Any], loss: float) -> float:
        """Return the score by which the best of several models is selected. Lower is better."""

    @abstractmethod
    def rank_models(self, fits: Mapping[str, ModelFit], executor: Executor) -> ModelRanking:
        """Compare fits of the same data, by model label."""

    @abstractmethod
    def build_score_display(self, study: Study, ranking: ModelRanking) -> ScoreDisplay:
        """Return the score tables and figure data for a comparison's report."""

    def get_recovery_budget(self, budget: Search, participant_count: int) -> dict[str, int]:
        """Return further defaults of `Search` for refits of experiments up to this size."""
        return {}

    @abstractmethod
    def validate_recovery(
        self, model: BoundModel, participant_counts: Sequence[int], repeat_count: int
    ) -> None:
        """Raise an `InputError` unless `repeat_count` experiments of each size can be simulated."""

    @abstractmethod
    def simulate_data(
        self, problem: Problem[Any], parameters: Array, participants: Replications
    ) -> SimulatedData | None:
        """Simulate an experiment from a full row of `parameters`; None if it is unusable."""

    @abstractmethod
    def describe_recovery(self, study: Study, level: float | None) -> list[str]:
        """Return sentences on how simulated experiments were fitted, with intervals of `level`."""


def count_default_candidates(sampler: str, free_count: int) -> int:
    """Return the default number of candidates per start for one of Optuna's samplers."""
    candidate_count = (
        _TPE_CANDIDATES if sampler == "tpe" else _CANDIDATES_PER_PARAMETER * free_count
    )
    return min(candidate_count, _MAX_CANDIDATES)


def validate_trial_count(model: BoundModel) -> None:
    """Raise an `InputError` if the model's trials are too many for a single fit."""
    if model.trials and (trial_count := len(model.trials.valid)) > MAX_TRIALS_PER_FIT:
        raise InputError(
            f"{trial_count:,} trials exceed the limit of {MAX_TRIALS_PER_FIT:,} for one fit; keep "
            "some participants, or fit each by likelihood"
        )


def collect_search_fields(inputs: FitInputs, human: Summary | None) -> dict[str, Any]:
    """Return the fields that every `SearchResult` has, apart from its findings."""
    study, starts = inputs.resolved.study, inputs.run.directory.read_table("starts")
    count_names = ("candidates", "runaway_candidates", "undefined_candidates", "finalists")
    identity = compute_identity(study)
    fitted_data = [
        *(identity[key] for key in ("design", "kittur", "targets")),
        study.data and study.data.sha256,
        study.likelihood and study.likelihood.held_out_blocks,
    ]
    return {
        **{name: int(starts[name].to_numpy().sum()) for name in count_names},
        "resumed_candidates": inputs.resumed_candidate_count,
        "replications": study.search.replications,
        "seconds": Seconds(search=inputs.search_seconds),
        "data": inputs.resolved.data_report,
        "human": human,
        "study": study,
        "seeds": {"seed": study.seed, "streams": {s.name.lower(): s.value for s in Stream}},
        "data_hash": compute_digest(fitted_data),
    }


def summarize_human_trials(bound: BoundStudy) -> Summary | None:
    """Return the statistics of the recorded trials, if the paradigm has any."""
    if not (description := bound.describe_trials()):
        return None
    names = bound.model.statistics
    return Summary.from_estimates(names, description.values, description.standard_errors)
