"""The fits that a reproduction needs, as runs inside its directory."""

from typing import cast

from catfit.config.reading import StudySource, read_study
from catfit.errors import CatfitError
from catfit.execution.run import Run
from catfit.fitting.methods.statistics.result import BestFit, FitResult
from catfit.fitting.resolution import resolve_study
from catfit.fitting.run import run_fit


def fit_nested_study(run: Run, name: str, study: StudySource, seed: int) -> BestFit:
    """Fit a study to statistics in the subdirectory `name`, and return the best fit.

    Raises:
        CatfitError: The fit has no winner.
    """
    resolved = resolve_study(read_study(study, seed=seed))
    result = cast(FitResult, run_fit(resolved, run.get_nested_options(name)))
    if not result.best:
        raise CatfitError(f"the fit of {resolved.study.label} has no winner")
    return result.best
