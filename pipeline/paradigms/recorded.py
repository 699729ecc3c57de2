"""The statistics of a learning task, which need no model to describe recorded trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from catfit.errors import InputError
from catfit.models.core.estimates import IntArray
from catfit.models.core.functions import MIN_BATCH_SIZE
from catfit.models.core.statistic import Statistic
from catfit.models.core.task import LearningTask
from catfit.models.core.trials import RecordedTrials
from catfit.models.statistics.description import TrialDescription
from catfit.paradigms.base import BoundModel


@dataclass(frozen=True, kw_only=True)
class BoundTask(BoundModel):
    """A subclass sets `task`."""

    task: ClassVar[LearningTask[Any]]

    trials: RecordedTrials | None = None

    @cached_property
    def statistics(self) -> Mapping[str, Statistic]:
        custom = dict.fromkeys(self.code.statistic_plugins, Statistic(""))
        if conflicts := custom.keys() & {*self.task.all_statistics, *self.task.curves}:
            raise InputError(f"statistics: there is a built-in {min(conflicts)} already")
        return {**self.task.statistics, **custom, **self.task.controls}

    def describe_trials(self, seed: int, people: IntArray | None = None) -> TrialDescription | None:
        if not self.trials:
            return None
        statistics = self.code.load_statistics()

        def describe(trials: RecordedTrials, people: IntArray | None = None) -> TrialDescription:
            rng = np.random.default_rng(seed)
            return TrialDescription(trials, self.task, statistics, rng, people)

        with self.code.translate_errors():
            if statistics:
                sample_size = min(self.trials.participant_count, MIN_BATCH_SIZE)
                sample = self.trials.select_participants(np.arange(sample_size))
                self.code.validate_determinism(lambda: describe(sample).values)
            return describe(self.trials, people)
