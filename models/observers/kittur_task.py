"""The statistics of bounded observers in Kittur, Holyoak and Hummel's experiment."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from catfit.models.core.estimates import Array, concatenate_by_name
from catfit.models.core.statistic import Statistic
from catfit.models.core.task import Task
from catfit.models.observers.bounded import ObserverParameters
from catfit.models.observers.kittur import (
    CONDITIONS,
    RELATION_INDICES,
    STRUCTURES,
    KitturExperiment,
)
from catfit.models.observers.simulation import SeededTrials, simulate_to_criterion

_CONDITION_NAMES = ["_".join(condition) for condition in CONDITIONS]
_FAILURE = Statistic("proportion who never reach criterion", (0.0, 1.0))
_TRIALS = Statistic("mean trials to criterion, a failure as one more", (0.0, math.inf))
KITTUR = Task(
    name="kittur",
    statistics={
        **{f"failure_{name}": _FAILURE for name in _CONDITION_NAMES},
        **{f"trials_{name}": _TRIALS for name in _CONDITION_NAMES},
        "deterministic_gap": Statistic(
            "mean log of relational over featural trials, when deterministic"
        ),
        "family_gap": Statistic("the same with family resemblance"),
    },
)
_CHUNK_TRIAL_COUNT = 76_800  # in each condition


@dataclass(frozen=True)
class KitturFunction:
    """The function of a `FunctionSimulator`. A replication is one observer in each condition."""

    experiment: KitturExperiment

    def __call__(
        self, parameters: dict[str, Any], rng: np.random.Generator, replication_count: int
    ) -> dict[str, Array]:
        experiment, candidate = self.experiment, ObserverParameters(**parameters)
        chunk_size, chunks = max(1, _CHUNK_TRIAL_COUNT // experiment.trial_count), []
        for first in range(0, replication_count, chunk_size):
            conditions = _draw_conditions(experiment, chunk_size, int(rng.integers(2**63)))
            observer_count = min(chunk_size, replication_count - first)
            chunks.append(
                {
                    name: simulate_to_criterion(
                        *seeded, experiment.criterion, candidate, observer_count
                    )[0]
                    for name, seeded in zip(_CONDITION_NAMES, conditions, strict=True)
                }
            )
        censored = concatenate_by_name(chunks)
        trial_counts = {
            name: np.nan_to_num(counts, nan=experiment.trial_count + 1)
            for name, counts in censored.items()
        }
        return {
            **{f"failure_{name}": np.isnan(x).astype(float) for name, x in censored.items()},
            **{f"trials_{name}": counts for name, counts in trial_counts.items()},
            **{
                f"{structure}_gap": np.log(
                    trial_counts[f"relational_{structure}"] / trial_counts[f"featural_{structure}"]
                )
                for structure in STRUCTURES
            },
        }


@lru_cache(maxsize=16)
def _draw_conditions(
    experiment: KitturExperiment, participant_count: int, seed: int
) -> list[SeededTrials]:
    rng = np.random.default_rng(seed)
    return [
        SeededTrials.from_trials(
            experiment.draw_trials(condition, participant_count, rng), rng, RELATION_INDICES
        )
        for condition in CONDITIONS
    ]
