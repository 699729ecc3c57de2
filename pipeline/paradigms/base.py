"""The interfaces between a paradigm (a kind of experiment) and the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from catfit.config.cell_names import strip_cell
from catfit.config.study import Study, Target
from catfit.errors import InputError
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Estimator, IntArray, Replications
from catfit.models.core.likelihood import Likelihood
from catfit.models.core.parameters import ModelSpec
from catfit.models.core.statistic import Statistic
from catfit.models.core.trials import TrialSequences
from catfit.plugins.model_code import ModelCode
from catfit.reporting.results import Summary

if TYPE_CHECKING:
    from catfit.data.dataset import Dataset
    from catfit.reporting.figures import FigureSpec


class HumanStatistics(Protocol):
    """The statistics of recorded trials, with a bootstrap over people. See `TrialDescription`."""

    values: dict[str, Array]
    standard_errors: dict[str, Array]
    group_count: int

    def resample_statistics(
        self, resample_count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return the statistics of resampled people, with the resamples on axis 0."""


class Baseline(NamedTuple):
    """A model that does not learn, with the ranges and fixed values at which to fit it."""

    model: BoundModel
    ranges: dict[str, tuple[float, float]]
    fixed: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class BoundModel:
    """A model in an experiment. It is picklable, and each process loads the model's code itself.

    The methods on recorded `trials` need an implementation only if the paradigm loads data.
    """

    has_exact_likelihood: ClassVar[bool] = True  # rather than a particle estimate

    code: ModelCode
    trials: TrialSequences | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Omit cached properties, which hold compiled code."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def spec(self) -> ModelSpec:
        """The parameters and options, with the task's added and ranges scaled to the design."""
        spec: ModelSpec = self.code.load_model()
        return spec

    @cached_property
    def statistics(self) -> Mapping[str, Statistic]:
        """What `build_simulator` estimates, in display order."""
        return {}

    @property
    def inactive_parameters(self) -> set[str]:
        """The parameters that have no effect in this task or design."""
        return set()

    @property
    def extra_free_parameters(self) -> set[str]:
        """The parameters that this design searches by default, although the model does not."""
        return set()

    @property
    def response_parameters(self) -> set[str]:
        """The parameters of the response, which a likelihood fit searches by default."""
        return set()

    def resolve_fixed_values(
        self, fixed: Mapping[str, Any], free_names: Collection[str]
    ) -> dict[str, float | str]:
        """Return every option and every parameter that is not free: from `fixed`, or its default.

        Raises:
            InputError: A name is unknown, or a value is invalid.
        """
        values = self.spec.resolve_values(fixed)
        return {name: value for name, value in values.items() if name not in free_names}

    def select_targets(self, targets: dict[str, Target], are_explicit: bool) -> dict[str, Target]:
        """Return the `targets` without defaults that this design cannot measure.

        Raises:
            InputError: An explicit target cannot be measured.
        """
        return targets

    def build_simulator(self) -> Estimator:
        """Return the estimator of `statistics`."""
        raise NotImplementedError

    def get_simulation_budget(self, free_count: int) -> dict[str, int]:
        """Return the defaults of `Search` that differ for a fit to statistics."""
        return {}

    def build_likelihood(self) -> Likelihood:
        """Return the likelihood of the responses in `trials`."""
        raise NotImplementedError

    def describe_trials(self, seed: int, people: IntArray | None = None) -> HumanStatistics | None:
        """Return the human statistics of `trials`, or None if there are none.

        Args:
            seed: The seed of the bootstrap.
            people: By sequence, the index of its person. By default each sequence is a person.
        """
        return None

    def simulate_responses(
        self, candidate: Array, replications: Replications, rng: np.random.Generator
    ) -> TrialSequences:
        """Return `trials` with simulated responses. There is one replication per participant."""
        raise NotImplementedError

    def build_baselines(self, is_fitted: NDArray[np.bool_]) -> list[list[Baseline]]:
        """Return alternative baselines, each as a list that partitions the participants.

        Args:
            is_fitted: For each trial, whether it precedes its participant's held-out blocks.
        """
        raise NotImplementedError

    def iter_trial_tables(self, candidate: Array, replications: Replications) -> Iterator[Columns]:
        """Yield the columns of a simulated trial table, a chunk of replications at a time."""
        raise InputError(f"{self.spec.name} has no trials to write in this task")

    def get_trials(self) -> TrialSequences:
        """Return `trials`, which must be present."""
        assert self.trials
        return self.trials

    def select_participants(self, indices: Sequence[int] | NDArray[np.intp]) -> Self:
        """Return the model bound to these participants' trials."""
        return replace(self, trials=self.get_trials().select_participants(indices))


class Paradigm(ABC):
    """A kind of experiment: how it is loaded, how models are bound to it, and how it is described.

    Attributes:
        name: The study's `task`.
        sections: The optional sections of a study that it reads.
        default_method: The fit method of a study that neither names nor implies one.
        statistics: The built-in statistics and controls.
        curves: The axis names of each curve.
        default_targets: The statistics that are fitted to a table of trials by default.
        key_statistics: Predictions that figures show even without a human value, the most
            informative first.
        patterns: The built-in patterns of a map, as conditions by name.
    """

    name: str
    sections: tuple[str, ...] = ()
    default_method = "statistics"
    statistics: Mapping[str, Statistic] = MappingProxyType({})
    curves: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    default_targets: tuple[str, ...] = ()
    key_statistics: tuple[str, ...] = ()
    patterns: Mapping[str, str] = MappingProxyType({})

    def get_default_model(self, study: Study) -> str | None:
        """Return the model that the study's sections imply, if they belong to this paradigm."""
        return None

    @abstractmethod
    def accepts_model(self, model: object, study: Study) -> bool:
        """Return whether the unbound `model` supports this task in `study`."""

    def load_dataset(self, study: Study, table: Any, with_bins: bool) -> Dataset[Any]:
        """Read `study.data`, or the in-memory `table`. Its `task` may name another paradigm.

        Args:
            with_bins: Whether responses need the bins that a likelihood integrates over.
        """
        raise NotImplementedError

    def resolve_settings(
        self, study: Study, model: Any, dataset: Dataset[Any] | None
    ) -> dict[str, Any]:
        """Return the study's keys whose defaults this paradigm writes out."""
        return {}

    @abstractmethod
    def bind_model(
        self, code: ModelCode, study: Study, trials: TrialSequences | None
    ) -> BoundModel:
        """Return the model in the experiment of `study`, whose settings have been resolved."""

    def select_parameter_names(self, model: BoundModel, names: Iterable[str]) -> set[str]:
        """Return those `names` that `model` has, when one study serves several models."""
        return set(names) & model.spec.resolve_values({}).keys()

    def is_control(self, statistic_name: str) -> bool:
        """Return whether a statistic is a built-in control for individual biases."""
        statistic = self.statistics.get(strip_cell(statistic_name))
        return bool(statistic and statistic.is_control)

    def is_observable(self, statistic_name: str) -> bool:
        """Return whether a statistic can be computed from human trials."""
        statistic = self.statistics.get(strip_cell(statistic_name))
        return not statistic or statistic.is_observable

    def describe_design(self, study: Study) -> list[str]:
        """Return sentences on the experiment, for a report's methods."""
        return []

    def describe_starting_state(self, study: Study) -> list[str]:
        """Return a sentence on any assumption about what the learner knew at first."""
        return []

    def describe_likelihood(self, study: Study) -> list[str]:
        """Return sentences on the likelihood and its baseline, for a report's methods."""
        return []

    def get_caveats(self, study: Study) -> list[str]:
        """Return findings that hold for every fit to statistics in this paradigm."""
        return []

    def build_figures(self, summaries: Mapping[str, Summary | None]) -> list[FigureSpec]:
        """Return figures of the summaries, by their labels, other than the learning curve."""
        return []
