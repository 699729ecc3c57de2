"""The kernels of approximate Bayesian computation on the targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from catfit.config.study import Target
from catfit.fitting.methods.statistics.loss import compute_standardized_residuals
from catfit.fitting.uncertainty.density import DataDensity
from catfit.models.core.estimates import Array
from catfit.search.objective import Evaluation

_REPLICATIONS_PER_PARTICIPANT, _MAX_REPLICATIONS = 8, 2048
_MAX_PILOT_REPLICATIONS, _PILOT_REPLICATION_STEP = 512, 16
_MIN_EIGENVALUE = 1e-4


@dataclass(frozen=True)
class NormalKernel(DataDensity):
    """The kernel for assumed tolerances, which do not estimate sampling variance."""

    name = "assumed"
    description = "approximate Bayesian computation, with a normal kernel as wide as each tolerance"
    needs_pilot = True
    caveat = (
        "The {level:.0%} intervals treat the tolerances as independent standard errors. That is an "
        "assumption, so they have no known coverage."
    )

    targets: Mapping[str, Target]

    def compute_energy(self, evaluation: Evaluation) -> Array:
        return evaluation.loss / 2

    def count_required_replications(self, evaluation: Evaluation, count: int) -> int:
        """Keep Monte Carlo error below half a tolerance, so that draws do not overfit."""
        errors = evaluation.standard_errors
        ratios = np.max(
            [errors[n] / target.tolerance for n, target in self.targets.items()], axis=0
        )
        required = count * (2 * np.quantile(np.nan_to_num(ratios), 0.75)) ** 2
        step_count = int(min(required, _MAX_PILOT_REPLICATIONS) / _PILOT_REPLICATION_STEP)
        return max(count, _PILOT_REPLICATION_STEP * step_count)


@dataclass(frozen=True)
class StudentKernel(DataDensity):
    """For tolerances that are estimated standard errors.

    Attributes:
        correlation: Between the targets, for Hotelling's t. With None, each has a separate t.
    """

    name = "measured"
    description = (
        "approximate Bayesian computation, with a t kernel from the targets' standard errors and, "
        "given twice as many participants as targets, their correlations"
    )

    targets: Mapping[str, Target]
    participant_count: int
    correlation: Array | None

    @classmethod
    def from_samples(
        cls, targets: Mapping[str, Target], samples: Mapping[str, Array], participant_count: int
    ) -> Self:
        """Estimate the correlation from the statistics of resamples or of single participants."""
        if participant_count < 2 * len(targets) or not samples.keys() >= targets.keys():
            return cls(targets, participant_count, None)
        values = np.ma.masked_invalid([samples[name] for name in targets])
        correlation = np.where(np.eye(len(targets)), 1.0, np.ma.filled(np.ma.corrcoef(values), 0))
        is_invertible = np.linalg.eigvalsh(correlation)[0] > _MIN_EIGENVALUE
        return cls(targets, participant_count, correlation if is_invertible else None)

    @property
    def min_replications(self) -> int:
        return min(_REPLICATIONS_PER_PARTICIPANT * self.participant_count, _MAX_REPLICATIONS)

    def compute_energy(self, evaluation: Evaluation) -> Array:
        is_valid, count = np.isfinite(evaluation.loss), self.participant_count
        residuals = compute_standardized_residuals(evaluation.statistics, self.targets)
        residuals = np.where(is_valid, residuals, 0)
        squares = residuals**2
        if self.correlation is not None:
            whitened = np.linalg.solve(self.correlation, residuals)
            squares = (residuals * whitened).sum(axis=0, keepdims=True)
        energy = count / 2 * np.log1p(squares / max(count - 1, 1)).sum(axis=0)
        return np.where(is_valid, energy, np.inf)


@dataclass(frozen=True)
class ProductKernel(DataDensity):
    """For disjoint samples of people, whose standard errors have separate degrees of freedom."""

    name, description = StudentKernel.name, StudentKernel.description

    kernels: Sequence[StudentKernel]

    @property
    def min_replications(self) -> int:
        return max(kernel.min_replications for kernel in self.kernels)

    def compute_energy(self, evaluation: Evaluation) -> Array:
        return np.asarray(sum(kernel.compute_energy(evaluation) for kernel in self.kernels))
