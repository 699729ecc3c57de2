"""A paradigm that is defined here, and added only by an entry in `PARADIGMS`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

import pytest

import catfit
from catfit.models.core.functions import FunctionSimulator
from catfit.models.core.parameters import ModelSpec, Parameter
from catfit.models.core.statistic import Statistic
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.paradigms.registry import PARADIGMS
from tests.fitting.support import SMALL_SEARCH, run_in_process

TRIAL_COUNT = 400
DESIGN_SENTENCE = f"Each participant had {TRIAL_COUNT} detection trials."
# A model returns its probability of detection, and the paradigm samples the trials.
MODEL_SOURCE = """
def linear(parameters, rng, replications):
    return parameters["strength"]

def halved(parameters, rng, replications):
    return parameters["strength"] / 2
"""
STUDY = {
    "task": "detection",
    "model": "detectors.py:linear",
    "targets": {"hit_rate": 0.7},
    "search": SMALL_SEARCH,
}


@dataclass(frozen=True, kw_only=True)
class BoundDetector(BoundModel):
    @cached_property
    def spec(self):
        parameters = (Parameter("strength", "of the signal", 0.5, 0, 1),)
        return ModelSpec(name=self.code.reference.rpartition(":")[2], parameters=parameters)

    @cached_property
    def statistics(self):
        return DetectionParadigm.statistics

    def build_simulator(self):
        compute_probability = self.code.load_model()

        def simulate_trials(parameters, rng, replication_count):
            probability = compute_probability(parameters, rng, replication_count)
            hit_counts = rng.binomial(TRIAL_COUNT, probability, replication_count)
            return {"hit_rate": hit_counts / TRIAL_COUNT}

        return FunctionSimulator(self.spec, simulate_trials)


class DetectionParadigm(Paradigm):
    name = "detection"
    statistics = MappingProxyType({"hit_rate": Statistic("proportion detected", (0, 1))})

    def accepts_model(self, model, study):
        return callable(model)

    def bind_model(self, code, study, trials):
        return BoundDetector(code=code)

    def describe_design(self, study):
        return [DESIGN_SENTENCE]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("detection")
    (path / "detectors.py").write_text(MODEL_SOURCE)
    return path


@pytest.fixture(autouse=True)
def _register_paradigm(_use_empty_directory, directory, shared_tracking_uri, monkeypatch):
    """The tests share a directory, so each reuses the run `fit` once it exists."""
    monkeypatch.setitem(PARADIGMS, "detection", DetectionParadigm())
    with run_in_process(directory, shared_tracking_uri):
        yield


def fit_detector(**options):
    return catfit.fit(STUDY, out="fit", progress=False, **options)


def test_fit_recovers_parameter():
    result = fit_detector()
    assert (result.study.task, result.verdict) == ("detection", "met")
    assert result.best.parameters["strength"] == pytest.approx(0.7, abs=0.01)


def test_target_is_validated_against_bounds_of_statistic():
    with pytest.raises(catfit.InputError, match="hit_rate must lie between 0 and 1, not 70"):
        catfit.load_study(STUDY | {"targets": {"hit_rate": 70}})


def test_report_is_rebuilt_with_design():
    expected = fit_detector().best
    Path("fit/report.html").unlink()
    assert catfit.report("fit").best == expected
    assert DESIGN_SENTENCE in Path("fit/report.html").read_text()


def test_interval_is_normal_interval_of_tolerance():
    interval = fit_detector(level=0.9).uncertainty.fits[0].parameters["strength"]
    expected = (0.7 - 1.645 * 0.02, 0.7 + 1.645 * 0.02)
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.008)


def test_comparison_ranks_models():
    models = ["detectors.py:halved", "detectors.py:linear"]
    result = catfit.compare(STUDY, models=models, progress=False)
    assert [model.model for model in result.models] == models[::-1]
    assert result.models[1].loss == pytest.approx((0.2 / 0.02) ** 2, rel=0.1)
    assert DESIGN_SENTENCE in Path(result.folder, "report.html").read_text()
