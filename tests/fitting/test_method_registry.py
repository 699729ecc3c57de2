"""A fit method that is defined here, and added only by an entry in `METHODS`."""

import math
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Literal

import pytest

import catfit
from catfit.fitting.method import FitMethod, collect_search_fields
from catfit.fitting.methods.registry import METHODS
from catfit.fitting.problem import Loss
from catfit.fitting.results import ComparedModel, ModelRanking, ScoreDisplay, SearchResult
from catfit.fitting.uncertainty.density import DataDensity
from catfit.reporting.document import Document
from tests.fitting.support import LINE_STUDY, run_in_process, write_function_models
from tests.support import search_mlflow_runs

STUDY = LINE_STUDY | {"method": "absolute"}
PROCEDURE_SENTENCE = "The loss is the sum of absolute residuals."


@dataclass
class AbsoluteLoss(Loss):
    targets: dict

    def build_estimator(self, model):
        return model.build_simulator()

    def compute(self, statistics):
        return sum(
            abs(statistics[name] - target.value) / target.tolerance
            for name, target in self.targets.items()
        )


class LaplaceDensity(DataDensity):
    name = "laplace"
    description = "a Laplace kernel"

    @property
    def min_replications(self):
        return 64

    def compute_energy(self, evaluation):
        return evaluation.loss


class AbsoluteResult(SearchResult):
    kind: Literal["absolute"] = "absolute"
    parameters: dict[str, float]
    loss: float

    @property
    def best_parameters_by_fit(self):
        return {0: self.parameters}

    @property
    def best_loss(self):
        return self.loss

    def build_fit_document(self):
        return Document(
            "Least absolute residuals", [f"The loss is {self.loss}."], [], [PROCEDURE_SENTENCE]
        )

    def build_fit_figures(self, directory):
        return []

    def get_metrics(self):
        return {"loss": self.loss}


class AbsoluteMethod(FitMethod):
    name = "absolute"
    result_type = AbsoluteResult
    density_descriptions = MappingProxyType({LaplaceDensity.name: LaplaceDensity.description})

    def validate_study(self, bound):
        if not bound.study.targets:
            raise catfit.InputError("absolute residuals need [targets]")

    def get_default_budget(self, bound, free_count):
        return {"finalists": 1}

    def resolve_settings(self, bound, needs_targets):
        return {}

    def build_loss(self, study, model):
        return AbsoluteLoss(study.targets)

    def conclude(self, inputs):
        finalists = inputs.run.directory.read_table("finalists").to_pylist()
        best = min(finalists, key=lambda row: row["loss"])
        return AbsoluteResult(
            parameters={name: best[name] for name in inputs.resolved.study.ranges},
            loss=best["loss"],
            findings=[],
            **collect_search_fields(inputs, None),
        )

    def describe_procedure(self, study):
        return [PROCEDURE_SENTENCE]

    def build_density(self, resolved):
        return LaplaceDensity()

    def compute_selection_score(self, problem, loss):
        return loss

    def rank_models(self, fits, executor):
        models = [
            ComparedModel(
                model=label,
                folder=fit.directory,
                loss=fit.result.loss,
                parameters=fit.result.parameters,
                predicted=None,
            )
            for label, fit in sorted(fits.items(), key=lambda item: item[1].result.loss)
        ]
        return ModelRanking(models=models, indistinguishable=[], baseline=None, findings=[])

    def build_score_display(self, study, ranking):
        return ScoreDisplay(
            rows=[("absolute loss", *(f"{model.loss:.1f}" for model in ranking.models))],
            table_note="",
            methods=[],
            figure_name="absolute_losses",
            caption="The loss of each model.",
            panel_title="loss",
            bars=[(model.loss, None) for model in ranking.models],
        )

    def validate_recovery(self, model, participant_counts, repeat_count):
        raise catfit.InputError("absolute residuals do not support recovery")

    def simulate_data(self, problem, parameters, participants):
        return None

    def describe_recovery(self, study, level):
        return []


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("absolute")


@pytest.fixture(autouse=True)
def _register_method(_use_empty_directory, directory, shared_tracking_uri, monkeypatch):
    """The tests share a directory, so each reuses the run `fit` once it exists."""
    monkeypatch.setitem(METHODS, "absolute", AbsoluteMethod())
    with run_in_process(directory, shared_tracking_uri):
        write_function_models()
        yield


def fit_line(**options):
    return catfit.fit(STUDY, out="fit", progress=False, **options)


def test_fit_minimises_loss_of_method():
    result = fit_line()
    candidates = result.table().to_pandas()
    assert candidates.loss.tolist() == pytest.approx((abs(candidates.x - 0.5) / 0.02).tolist())
    assert result.parameters["a"] == pytest.approx(0.5, abs=0.01)


def test_default_budget_of_method_applies():
    assert catfit.load_study(STUDY).search.finalists == 1


def test_result_is_exported_to_mlflow():
    result = fit_line()
    (parent,) = (
        run for run in search_mlflow_runs()[1] if "mlflow.parentRunId" not in run.data.tags
    )
    assert parent.data.metrics["loss"] == result.loss


def test_report_is_rebuilt_from_result_type_of_method():
    expected = fit_line().parameters
    Path("fit/report.html").unlink()
    result = catfit.report("fit")
    assert (type(result), result.parameters) == (AbsoluteResult, expected)
    assert PROCEDURE_SENTENCE in Path("fit/report.html").read_text()


def test_interval_is_sampled_from_density_of_method():
    interval = fit_line(level=0.9).uncertainty.fits[0].parameters["a"]
    half_width = 0.02 * math.log(10)  # of a Laplace distribution; a normal one has 0.033
    expected = (0.5 - half_width, 0.5 + half_width)
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.008)
    assert LaplaceDensity.description in Path("fit/report.html").read_text()


def test_comparison_uses_ranking_and_scores_of_method():
    Path("rival.py").write_text("def capped(p, rng, n):\n    return {'x': min(p['a'], 0.3)}")
    result = catfit.compare(STUDY, models=["rival.py:capped", "user.py:line"], progress=False)
    assert [model.model for model in result.models] == ["user.py:line", "rival.py:capped"]
    assert result.models[1].loss == pytest.approx(0.2 / 0.02)
    assert "absolute loss" in Path(result.folder, "report.html").read_text()
