"""The code that a study names: its model, built in or not, and its custom statistics."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from catfit.config.identity import compute_digest
from catfit.config.objects import is_object_reference
from catfit.errors import InputError, require_known
from catfit.models.core.estimates import Array, Estimator, Replications
from catfit.models.core.functions import MIN_BATCH_SIZE
from catfit.models.core.learner import LearnerSpec
from catfit.models.core.statistic import CustomStatistic
from catfit.models.registry import MODELS
from catfit.plugins.loader import (
    Plugin,
    find_registered_models,
    read_plugin,
    translate_plugin_errors,
)


@dataclass(frozen=True)
class ModelCode:
    """A picklable handle, from which any process can load the model and the statistics.

    Attributes:
        reference: A built-in or registered name, `FILE.py:NAME`, or an object's reference.
        model_plugin: None for a built-in model.
        statistic_plugins: By statistic name.
    """

    reference: str
    model_plugin: Plugin | None = None
    statistic_plugins: Mapping[str, Plugin] = field(default_factory=dict)

    @classmethod
    def read(cls, reference: str, statistics: Mapping[str, str]) -> Self:
        """Read the source of the model `reference`, and of the `statistics` by name.

        Raises:
            InputError: The model is unknown, or a file is unreadable.
        """
        plugins = {name: read_plugin(location) for name, location in statistics.items()}
        if ":" in reference or is_object_reference(reference):
            return cls(reference, read_plugin(reference), plugins)
        if reference.endswith(".py"):
            raise InputError(f"name the model in that file too, as {reference}:NAME")
        if (name := reference.lower()) in MODELS:
            return cls(name, None, plugins)
        registered = find_registered_models()
        require_known(name, {**MODELS, **registered}, "model")
        return cls(name, read_plugin(registered[name]), plugins)

    @property
    def name(self) -> str:
        """The `reference` without its file, module or hash."""
        return Path(self.reference).name.rpartition(":")[2]

    @property
    def plugins(self) -> dict[str, Plugin]:
        """Every plug-in, under the keys that the hash has in format 1."""
        plugins = {f"statistic {name}": plugin for name, plugin in self.statistic_plugins.items()}
        return plugins | ({"model": self.model_plugin} if self.model_plugin else {})

    def compute_sha256(self) -> str | None:
        """Return the hash of all plug-in source, or None if there is none."""
        versions = {key: plugin.version for key, plugin in self.plugins.items()}
        return compute_digest(versions) if versions else None

    def load_model(self) -> Any:
        """Return the model as it was written: a `ModelSpec` or a function.

        Raises:
            InputError: The object is neither, or is malformed.
        """
        if not self.model_plugin:
            return MODELS[self.reference]
        model = self.model_plugin.load()
        if isinstance(model, LearnerSpec):
            model.validate()
            return replace(model, version=self.model_plugin.version)
        if isinstance(model, type) or not callable(model):
            raise InputError(f"{self.reference} is neither a catfit Model nor a function")
        if not _accepts_arguments(model, 3):
            raise InputError(
                f"{Path(self.reference).name} must take parameters, rng and replications"
            )
        return model

    def load_statistics(self) -> dict[str, CustomStatistic]:
        """Return the custom statistics by name, or raise an `InputError`."""
        functions = {name: plugin.load() for name, plugin in self.statistic_plugins.items()}
        for name, function in functions.items():
            if not _accepts_arguments(function, 1):
                raise InputError(f"statistics.{name} must be a function of one argument, trials")
        return functions

    def translate_errors(self) -> AbstractContextManager[None]:
        """Return a context that reports exceptions from the plug-ins as `InputError`."""
        return translate_plugin_errors(self.plugins.values())

    def validate_determinism(self, *evaluations: Callable[[], Mapping[str, Array]]) -> None:
        """Raise an `InputError` if plug-ins make two calls of an evaluation differ."""
        for evaluate in evaluations if self.plugins else ():
            first, second = evaluate(), evaluate()
            for name, value in first.items():
                if not np.array_equal(value, second[name], equal_nan=True):
                    raise InputError(
                        f"two equal calls gave different values of {name}, so no seed could "
                        "reproduce a result; a model must draw every random number from rng, and "
                        "a statistic must draw none"
                    )

    def validate_estimator(self, estimator: Estimator, candidate: Array) -> None:
        """Run any plug-ins on one `candidate`, to raise their errors before Ray starts."""
        replications = Replications(MIN_BATCH_SIZE, 0)
        self.validate_determinism(
            lambda: estimator.estimate_statistics(candidate[None], replications, False).values,
            lambda: estimator.estimate_by_replication(candidate, replications),
        )


def _accepts_arguments(function: Any, argument_count: int) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(*[None] * argument_count)
    except TypeError, ValueError:
        return False
    return True
