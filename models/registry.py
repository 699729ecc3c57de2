"""The built-in models, tasks and statistics, by name."""

from catfit.models.core.likelihood import LIKELIHOOD
from catfit.models.core.ordered_learner import Model
from catfit.models.core.parameters import ModelSpec
from catfit.models.learners.exemplar import EXEMPLAR
from catfit.models.learners.mozer import MOZER_MODELS
from catfit.models.learners.no_learning import NO_LEARNING
from catfit.models.learners.relative import RELATIVE
from catfit.models.observers.bounded import BOUNDED_OBSERVER
from catfit.models.observers.kittur_task import KITTUR
from catfit.models.responses.tasks import CLASSIFICATION, PRODUCTION

PAPER_MODELS = tuple(model.name for model in MOZER_MODELS)
LEARNERS: dict[str, Model] = {
    model.name: model for model in (*MOZER_MODELS, EXEMPLAR, RELATIVE, NO_LEARNING)
}
MODELS: dict[str, ModelSpec] = {**LEARNERS, BOUNDED_OBSERVER.name: BOUNDED_OBSERVER}
TASKS = {task.name: task for task in (PRODUCTION, CLASSIFICATION)}
STATISTICS = {
    name: statistic
    for task in (*TASKS.values(), KITTUR, LIKELIHOOD)
    for name, statistic in task.all_statistics.items()
}
