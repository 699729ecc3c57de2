"""Simulated learners in the four conditions of Kittur, Holyoak and Hummel's experiment."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from catfit.config.study import Kittur, Study
from catfit.models.core.estimates import Estimator
from catfit.models.core.functions import FunctionSimulator
from catfit.models.core.statistic import Statistic
from catfit.models.core.trials import TrialSequences
from catfit.models.observers.bounded import BOUNDED_OBSERVER
from catfit.models.observers.criterion import Criterion
from catfit.models.observers.kittur import KitturExperiment
from catfit.models.observers.kittur_task import KITTUR, KitturFunction
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.plugins.model_code import ModelCode

_REPLICATION_COST_NANOSECONDS = 50_000


def build_experiment(settings: Kittur) -> KitturExperiment:
    """Return the experiment that a `[kittur]` section describes."""
    criterion = Criterion(settings.block, settings.blocks, settings.above)
    return KitturExperiment(settings.levels, settings.trials, criterion)


@dataclass(frozen=True, kw_only=True)
class BoundKitturObserver(BoundModel):
    """A replication is one learner in each condition."""

    experiment: KitturExperiment

    @cached_property
    def statistics(self) -> Mapping[str, Statistic]:
        return KITTUR.statistics

    def build_simulator(self) -> Estimator:
        function = KitturFunction(self.experiment)
        return FunctionSimulator(self.spec, function, _REPLICATION_COST_NANOSECONDS)

    def get_simulation_budget(self, free_count: int) -> dict[str, int]:
        return {
            "starts": 6,
            "candidates": 80 * free_count,
            "replications": 128,
            "finalists": 2,
            "finalist_replications": 1024,
            "report_replications": 2048,
        }


class KitturParadigm(Paradigm):
    """The bounded observer without a table of trials."""

    name = "kittur"
    sections = ("kittur",)
    statistics = KITTUR.statistics
    key_statistics = ("family_gap",)

    def get_default_model(self, study: Study) -> str | None:
        return BOUNDED_OBSERVER.name if study.kittur else None

    def accepts_model(self, model: object, study: Study) -> bool:
        return model is BOUNDED_OBSERVER and not study.data

    def resolve_settings(self, study: Study, model: Any, dataset: Any) -> dict[str, Any]:
        return {"kittur": study.kittur or Kittur()}

    def bind_model(
        self, code: ModelCode, study: Study, trials: TrialSequences | None
    ) -> BoundModel:
        assert study.kittur
        return BoundKitturObserver(code=code, experiment=build_experiment(study.kittur))

    def describe_design(self, study: Study) -> list[str]:
        assert study.kittur
        return [
            "A replication is one simulated learner in each condition of Kittur, Holyoak and "
            f"Hummel (2006), with an assumed {study.kittur.levels} levels and blocks of "
            f"{study.kittur.block}."
        ]

    def get_caveats(self, study: Study) -> list[str]:
        return [
            "The learners are simulated, and the block size and levels are assumptions. A fit "
            "shows only that these limits suffice, not that people have them."
        ]
