"""List the models and their parameters."""

import logging
from typing import Any

from catfit.errors import InputError
from catfit.models.core.parameters import Option, Parameter
from catfit.models.registry import MODELS, TASKS
from catfit.plugins.loader import find_registered_models, read_plugin
from catfit.reporting.results import Result

logger = logging.getLogger(__name__)


class ModelDescription(Result):
    """One model. A plain function has no declared parameters."""

    name: str
    description: str
    parameters: tuple[Parameter, ...]
    options: tuple[Option, ...]


class ModelList(Result):
    """`tasks` holds the parameters that each task adds to a learner's."""

    models: list[ModelDescription]
    tasks: dict[str, tuple[Parameter, ...]]


def list_models() -> ModelList:
    """Return the built-in and registered models, with their ranges for four categories."""
    models: dict[str, Any] = dict(MODELS)
    for name, reference in find_registered_models().items():
        try:
            models.setdefault(name, read_plugin(reference).load())
        except InputError as error:
            logger.warning("the registered model %s can't be loaded: %s", name, error)
    return ModelList(
        models=[
            ModelDescription(
                name=name,
                description=getattr(model, "description", ""),
                parameters=getattr(model, "parameters", ()),
                options=getattr(model, "options", ()),
            )
            for name, model in models.items()
        ],
        tasks={name: task.parameters for name, task in TASKS.items()},
    )
