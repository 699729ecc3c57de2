"""A one-dimensional learner, bound to a block design or to recorded trials."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from catfit.config.study import Target
from catfit.errors import InputError, require_known
from catfit.models.core.block_design import BlockDesign
from catfit.models.core.columns import Columns
from catfit.models.core.design import Design as SimulationDesign
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import LearnerLikelihood, Likelihood
from catfit.models.core.ordered_learner import HEAD_START, Model
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.simulator import Simulator
from catfit.models.core.trials import TrialSequences
from catfit.models.learners.no_learning import NO_LEARNING
from catfit.models.registry import TASKS
from catfit.models.responses.ordered import OrderedTask
from catfit.paradigms.base import Baseline
from catfit.paradigms.recorded import BoundTask
from catfit.plugins.model_code import ModelCode

MAX_SIMULATED_ROWS = 200_000_000
LAPSE_BASELINE_RANGE = {"lapse": (1e-4, 1.0)}


@dataclass(frozen=True, kw_only=True)
class BoundLearner(BoundTask):
    """A subclass sets `task`.

    Attributes:
        block_design: The design, if there are no `trials`.
        assumed_practice: Exemplars per category before recorded trials; None for a head start.
        named_parameters: The study's names, which decide what is split by category.
    """

    task: ClassVar[OrderedTask]

    trials: OrderedTrials | None = None
    block_design: BlockDesign | None = None
    assumed_practice: int | None = 0
    named_parameters: frozenset[str] = frozenset()

    @cached_property
    def design(self) -> SimulationDesign:
        """The one definition of the trials, for simulation and likelihood."""
        if self.block_design:
            return self.block_design
        assert self.trials
        return RecordedDesign(self.trials, self.assumed_practice or 0)

    @cached_property
    def spec(self) -> Model:
        learner, category_count = self.code.load_model(), self.design.category_count
        response_names = {
            parameter.name for task in TASKS.values() for parameter in task.parameters
        }
        for parameter in learner.parameters:
            if parameter.replaces:
                require_known(parameter.replaces, response_names, "parameter to replace")
        spec: Model = self.task.add_task_parameters(learner, category_count)
        split_names = [
            parameter.name
            for parameter in spec.parameters
            if parameter.may_differ
            and any(
                f"{parameter.name}_{category + 1}" in self.named_parameters
                for category in range(category_count)
            )
        ]
        return spec.split_by_category(split_names, category_count) if split_names else spec

    @property
    def inactive_parameters(self) -> set[str]:
        if self.trials:
            has_practice = bool(self.assumed_practice or self.trials.practice.any())
        else:
            has_practice = bool(self.block_design and self.block_design.practice_count)
        return {
            parameter.name
            for parameter in self.spec.parameters
            if parameter.task not in (None, self.task.name)
            or (parameter.in_practice and not has_practice)
        }

    @property
    def extra_free_parameters(self) -> set[str]:
        return {HEAD_START.name} if self.assumed_practice is None else set()

    @property
    def response_parameters(self) -> set[str]:
        return {parameter.name for parameter in self.task.parameters}

    def resolve_fixed_values(
        self, fixed: Mapping[str, Any], free_names: Collection[str]
    ) -> dict[str, float | str]:
        values = super().resolve_fixed_values(fixed, free_names)
        # Format 1 omits an unused head start from the study, and so from the run's identity.
        is_unused = HEAD_START in self.spec.parameters and not self.extra_free_parameters
        if is_unused and values.get(HEAD_START.name) == HEAD_START.default:
            del values[HEAD_START.name]
        return values

    def select_targets(self, targets: dict[str, Target], are_explicit: bool) -> dict[str, Target]:
        for name in targets:
            if (minimum := self.statistics[name].min_category_count) > self.design.category_count:
                raise InputError(f"the target {name} needs at least {minimum} categories")
        block_count = self.trials.block_count if self.trials else self._count_design_blocks()
        if block_count > 1 or not {"accuracy_first_block", "accuracy_last_block"} <= targets.keys():
            return targets
        if are_explicit:
            raise InputError("with one block, the first and the last accuracy are one target")
        return {name: target for name, target in targets.items() if name != "accuracy_last_block"}

    def build_simulator(self) -> Simulator[Model]:
        return Simulator(self.spec, self.task, self.design, self.code.load_statistics())

    def get_simulation_budget(self, free_count: int) -> dict[str, int]:
        if not self.trials:
            return {}
        # Monte Carlo error should stay below the tolerances, which shrink with more participants.
        replication_count = 32 * math.ceil(self.trials.participant_count / 16)
        return {"replications": min(max(replication_count, 64), 512)}

    def build_likelihood(self) -> Likelihood:
        return LearnerLikelihood(self.spec, self.task, cast(RecordedDesign, self.design))

    def simulate_responses(
        self, candidate: Array, replications: Replications, rng: np.random.Generator
    ) -> TrialSequences:
        return self.build_simulator().simulate_responses(candidate, replications)

    def iter_trial_tables(self, candidate: Array, replications: Replications) -> Iterator[Columns]:
        if (row_count := replications.count * self.design.trial_count) > MAX_SIMULATED_ROWS:
            raise InputError(
                f"{row_count:,} trials exceed the limit of {MAX_SIMULATED_ROWS:,} for a table"
            )
        return self.build_simulator().iter_trial_tables(candidate, replications)

    def build_baseline(
        self, ranges: dict[str, tuple[float, float]], fixed: dict[str, float]
    ) -> Baseline:
        """Return the no-learning model on the same trials."""
        model = replace(self, code=ModelCode(NO_LEARNING.name), named_parameters=frozenset(fixed))
        return Baseline(model, ranges, fixed)

    def _count_design_blocks(self) -> int:
        assert self.block_design
        return len(self.block_design.trial_counts)
