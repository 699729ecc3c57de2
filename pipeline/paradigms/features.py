"""Recorded classification of stimuli with discrete features."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import Observer
from catfit.config.study import Study
from catfit.errors import InputError
from catfit.models.core.estimates import Array, Replications
from catfit.models.core.likelihood import Likelihood
from catfit.models.core.trials import TrialSequences
from catfit.models.observers.bounded import BOUNDED_OBSERVER, ObserverParameters
from catfit.models.observers.likelihood import ParticleLikelihood
from catfit.models.observers.simulation import simulate_responses
from catfit.models.observers.structure import FeatureTrials
from catfit.paradigms.base import Baseline, BoundModel, Paradigm
from catfit.plugins.model_code import ModelCode

if TYPE_CHECKING:
    from catfit.data.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class BoundObserver(BoundModel):
    """The bounded observer on recorded trials. It has a likelihood, but no statistics."""

    has_exact_likelihood = False

    trials: FeatureTrials
    settings: Observer

    def resolve_fixed_values(
        self, fixed: Mapping[str, Any], free_names: Collection[str]
    ) -> dict[str, float | str]:
        if self.settings.prior:
            raise InputError("the bounded observer has equal priors; remove observer.prior")
        values = super().resolve_fixed_values({"alpha": self.settings.alpha, **fixed}, free_names)
        if values.get("relation_attention") != 1 and not self.settings.relations:
            raise InputError("relation_attention needs relations under [observer]")
        return values

    @property
    def response_parameters(self) -> set[str]:
        return {"lapse"}

    def build_likelihood(self) -> Likelihood:
        return ParticleLikelihood(self.trials, self.settings.relation_indices)

    def simulate_responses(
        self, candidate: Array, replications: Replications, rng: np.random.Generator
    ) -> TrialSequences:
        parameters = ObserverParameters(*candidate.tolist())
        trials = simulate_responses(self.trials, parameters, rng, self.settings.relation_indices)
        return replace(trials, valid=self.trials.valid)

    def build_baselines(self, is_fitted: NDArray[np.bool_]) -> list[list[Baseline]]:
        """The baseline guesses, which is to lapse on every trial."""
        return [[Baseline(self, {}, {"lapse": 1.0})]]


class FeaturesParadigm(Paradigm):
    """The bounded observer with a table of trials."""

    name = "features"
    sections = ("data", "observer")
    default_method = "likelihood"

    def get_default_model(self, study: Study) -> str | None:
        return BOUNDED_OBSERVER.name if study.observer else None

    def accepts_model(self, model: object, study: Study) -> bool:
        return model is BOUNDED_OBSERVER and bool(study.data)

    def load_dataset(self, study: Study, table: Any, with_bins: bool) -> Dataset[Any]:
        from catfit.data.features import load_features  # imports PyArrow

        assert study.data
        return load_features(study.data, study.observer or Observer(), table).dataset

    def resolve_settings(self, study: Study, model: Any, dataset: Any) -> dict[str, Any]:
        return {"data": dataset.settings}

    def bind_model(self, code: ModelCode, study: Study, trials: Any) -> BoundModel:
        assert study.observer
        return BoundObserver(code=code, trials=trials, settings=study.observer)

    def describe_design(self, study: Study) -> list[str]:
        return ["The model followed the participants' recorded trials."]

    def describe_likelihood(self, study: Study) -> list[str]:
        return [
            f"A particle filter with {study.search.replications} particles, and "
            f"{study.search.finalist_replications:,} fresh ones for the finalists, summed over "
            "what the observer noticed and missed. The baseline guesses."
        ]
