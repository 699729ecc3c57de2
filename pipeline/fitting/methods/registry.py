"""The fit methods."""

from catfit.config.study import Study
from catfit.errors import require_known
from catfit.fitting.method import FitMethod
from catfit.fitting.methods.likelihood.method import LikelihoodMethod
from catfit.fitting.methods.statistics.method import StatisticsMethod

METHODS: dict[str, FitMethod] = {
    method.name: method
    for method in (
        StatisticsMethod(),
        LikelihoodMethod(),
    )
}


def get_method(study: Study) -> FitMethod:
    """Return the method of `study.method`, or raise an `InputError`."""
    require_known(study.method, METHODS, "method")
    return METHODS[study.method]


def find_requested_method(study: Study) -> FitMethod | None:
    """Return the method that a user's study names, or that one of its sections implies."""
    if "method" in study.model_fields_set:
        return get_method(study)
    implied = (m for m in METHODS.values() if m.section and getattr(study, m.section))
    return next(implied, None)
