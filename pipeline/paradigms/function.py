"""A plain function as a model. It simulates its experiment itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from catfit.config.study import Study
from catfit.models.core.estimates import Estimator, Replications
from catfit.models.core.functions import MIN_BATCH_SIZE, FunctionSimulator
from catfit.models.core.parameters import MAX_MAGNITUDE, ModelSpec, Parameter
from catfit.models.core.statistic import Statistic
from catfit.models.core.trials import TrialSequences
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.plugins.model_code import ModelCode


@dataclass(frozen=True, kw_only=True)
class BoundFunction(BoundModel):
    """Its parameters are those that the study names, and they may be negative."""

    ranges: Mapping[str, tuple[float, float]]
    fixed: Mapping[str, Any]

    @cached_property
    def spec(self) -> ModelSpec:
        ranges = {**dict.fromkeys(self.fixed, (0.0, 1.0)), **self.ranges}
        parameters = (
            Parameter(name, "", low, low, high, least=-MAX_MAGNITUDE)
            for name, (low, high) in sorted(ranges.items())
        )
        return ModelSpec(name=self.code.name, parameters=tuple(parameters))

    @cached_property
    def statistics(self) -> Mapping[str, Statistic]:
        """The keys of one call's result."""
        candidates = self.spec.build_candidate(self.fixed)[None]
        replications = Replications(MIN_BATCH_SIZE, 0)
        with self.code.translate_errors():
            estimates = self.build_simulator().estimate_statistics(candidates, replications, False)
        return dict.fromkeys(estimates.values, Statistic(""))

    def build_simulator(self) -> Estimator:
        return FunctionSimulator(self.spec, self.code.load_model())


class FunctionParadigm(Paradigm):
    """See "A plain function" in docs/models.md."""

    name = "function"

    def accepts_model(self, model: object, study: Study) -> bool:
        return callable(model)

    def bind_model(
        self, code: ModelCode, study: Study, trials: TrialSequences | None
    ) -> BoundModel:
        return BoundFunction(code=code, ranges=study.ranges, fixed=study.fixed)

    def select_parameter_names(self, model: BoundModel, names: Iterable[str]) -> set[str]:
        return set(names)
