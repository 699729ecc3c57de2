"""Categorization: the categories have no order, and the stimuli may be of any kind."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from catfit.config.reading import override_conditions
from catfit.config.study import Study
from catfit.errors import InputError
from catfit.models.core.ordered_learner import Model
from catfit.models.core.parameters import ModelSpec
from catfit.models.responses.tasks import UNORDERED_CLASSIFICATION
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.paradigms.recorded import BoundTask
from catfit.plugins.model_code import ModelCode

if TYPE_CHECKING:
    from catfit.data.dataset import Dataset

_NO_MODEL_MESSAGE = (
    "no model can do the categorization task, which is for catfit describe. To fit a model, set "
    'task = "classification" for ordered categories on one dimension, or name discrete features '
    "under [observer]"
)


class BoundCategorization(BoundTask):
    """Recorded trials with their statistics. Any use of the model raises `InputError`."""

    task = UNORDERED_CLASSIFICATION

    @cached_property
    def spec(self) -> ModelSpec:
        raise InputError(_NO_MODEL_MESSAGE)


class CategorizationParadigm(Paradigm):
    """It applies only to a study that names it as `task`."""

    name = "categorization"
    sections = ("data", "statistics")
    statistics = UNORDERED_CLASSIFICATION.all_statistics
    curves = UNORDERED_CLASSIFICATION.curves

    def accepts_model(self, model: object, study: Study) -> bool:
        return isinstance(model, Model) and study.task == self.name

    def load_dataset(self, study: Study, table: Any, with_bins: bool) -> Dataset[Any]:
        from catfit.data.categorization import load_categorization_trials  # imports PyArrow

        assert study.data
        return load_categorization_trials(study.data, table)

    def resolve_settings(
        self, study: Study, model: Any, dataset: Dataset[Any] | None
    ) -> dict[str, Any]:
        if not dataset:
            raise InputError(_NO_MODEL_MESSAGE)
        return {"data": dataset.settings}

    def bind_model(self, code: ModelCode, study: Study, trials: Any) -> BoundModel:
        return BoundCategorization(code=code, trials=trials)


def convert_to_categorization(study: Study) -> Study:
    """Return a study with `[observer]` as one of categorization, and any other study unchanged.

    `observer.by` becomes `data.by`, unless that is set.
    """
    if not (study.observer and study.data):
        return study
    study = override_conditions(study, study.data.by or study.observer.by)
    return study.derive(task=CategorizationParadigm.name, observer=None)
