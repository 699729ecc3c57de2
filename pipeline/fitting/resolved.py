"""A study whose every setting has been validated against its model and written out."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from catfit.fitting.problem import Problem, build_space
from catfit.paradigms.binding import BoundStudy

if TYPE_CHECKING:
    from catfit.fitting.method import FitMethod


@dataclass(frozen=True)
class ResolvedStudy(BoundStudy):
    """Obtain one from `resolve_study`. Its `study` is what a run records."""

    method: FitMethod

    @property
    def directory_name(self) -> str:
        """The model's name, with only characters that are safe in a path."""
        return re.sub(r"[^\w-]", "_", self.model.spec.name)

    def build_problem(self) -> Problem[Any]:
        """Return the problem of fitting all the data at once."""
        return Problem(
            model=self.model,
            loss=self.method.build_loss(self.study, self.model),
            space=build_space(self.study),
            fixed=self.study.fixed,
            budget=self.study.search,
            seed=self.study.seed,
            sequence_indices=np.arange(len(self.participants)),
            data_set=self.dataset.report.source if self.dataset else "targets",
        )
