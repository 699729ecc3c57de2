"""The interface between a learner and the responses that are simulated or scored."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.estimates import Array
from catfit.models.core.grid import Grid
from catfit.models.core.learner import Learner, Sizes
from catfit.models.core.parameters import Parameter
from catfit.models.kernels.likelihood import Predictor
from catfit.models.kernels.program import ResponseFunctions

LAPSE = Parameter(
    "lapse",
    "proportion of responses that are random",
    0.0,
    1e-4,
    0.5,
    searched=False,
    most=1,
    scale="log",
)


class ResponseModel(ABC):
    """A distribution of responses given a learner's state, mixed with lapses.

    Sampling and scoring are defined together, so that simulation and likelihood agree.

    Attributes:
        parameters: The response parameters added to a learner's, including `LAPSE`.
        presents_stimuli: Whether trials that require a response have a stimulus.
    """

    parameters: ClassVar[tuple[Parameter, ...]]
    presents_stimuli: ClassVar[bool]

    @abstractmethod
    def validate_learner(self, learner: Learner) -> None:
        """Raise `InputError` if `learner` lacks a function that this response model calls."""

    @abstractmethod
    def build_functions(
        self, learner: Learner, sizes: Sizes, grid: Grid | None
    ) -> ResponseFunctions:
        """Return the compiled definition. `grid` holds the only possible responses, if any."""

    @abstractmethod
    def build_predictor(self, learner: Learner, sizes: Sizes) -> Predictor:
        """Return the compiled description of the distribution that `build_functions` scores."""

    @abstractmethod
    def draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
        """Return the `noise` argument of `ResponseFunctions.sample`."""

    @abstractmethod
    def compute_lapse_probabilities(
        self, bins: Array, category_count: int, grid: Grid | None
    ) -> Array:
        """Return the probability that a lapse falls in each of `bins`, of shape (trials, 2)."""
