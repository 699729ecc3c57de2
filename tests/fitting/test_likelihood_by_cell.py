"""Fits by likelihood, summarised and compared by cell."""

import numpy as np
import pytest
from scipy import stats

import catfit
from catfit.errors import InputError
from tests.fitting.conditions import VARIANCES, build_study, build_table, compute_deviations
from tests.fitting.support import run_in_process

SETTINGS = {"method": "likelihood", "search": {"starts": 1, "candidates": 8}, "fixed": {"lapse": 0}}
POOLED = {**SETTINGS, "likelihood": {"pooled": True}}


def fit_table(shared_tracking_uri, tmp_path_factory, study, table):
    with run_in_process(tmp_path_factory.mktemp("fit"), shared_tracking_uri):
        return catfit.fit(study, data=table, out="run")


def compute_variances(table, keys):
    """Return the maximum likelihood estimates from the four fitted blocks."""
    fitted_trials = table[table.block < 4]
    return (
        (compute_deviations(fitted_trials) ** 2)
        .groupby([fitted_trials[key] for key in keys])
        .mean()
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({**SETTINGS, "vary": ["variance"]}, "vary applies to a fit to statistics"),
        ({**POOLED, "data": {"by": ["room", "half"]}}, "half changes within a participant"),
    ],
)
def test_invalid_setting_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        catfit.fit(build_study(**settings), data=build_table())


@pytest.mark.slow
class TestSeparateFits:
    @pytest.fixture(scope="class", params=["between", "within"])
    @classmethod
    def case(cls, request, shared_tracking_uri, tmp_path_factory):
        is_within = request.param == "within"
        table = build_table(is_within, person_sd=0.5)
        study = build_study(is_within, {"by": ["room", "half"]}, **SETTINGS)
        variances = compute_variances(table, ["room", "participant"])
        return fit_table(shared_tracking_uri, tmp_path_factory, study, table), variances, is_within

    def test_cell_median_is_the_median_over_its_people(self, case):
        result, variances, _ = case
        for cell in result.groups:
            expected = variances[cell.levels["room"]]
            assert cell.participants == len(expected)
            assert cell.parameters["variance"].median == pytest.approx(expected.median(), rel=0.01)

    def test_cells_scores_sum_to_the_total(self, case):
        result = case[0]
        total = sum(cell.score.bic for cell in result.groups)
        assert total == pytest.approx(result.best.statistics["bic"])

    def test_contrast_is_the_t_interval_of_the_design(self, case):
        result, variances, is_within = case
        samples = np.log(variances["noisy"]), np.log(variances["calm"])
        test = (
            stats.ttest_rel(*samples) if is_within else stats.ttest_ind(*samples, equal_var=False)
        )
        (contrast,) = result.contrasts
        assert contrast.statistic == "log(variance)"
        assert (contrast.low, contrast.high) == pytest.approx(test.confidence_interval(), abs=0.01)
        assert contrast.low < np.log(VARIANCES["noisy"] / VARIANCES["calm"]) < contrast.high

    def test_condition_within_a_sequence_is_reported(self, case):
        assert any("half changes within" in finding for finding in case[0].findings)


@pytest.mark.slow
class TestPooledFits:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, shared_tracking_uri, tmp_path_factory):
        return fit_table(
            shared_tracking_uri, tmp_path_factory, build_study(**POOLED), build_table()
        )

    def test_cell_equals_a_separate_fit_with_keep(
        self, result, shared_tracking_uri, tmp_path_factory
    ):
        study = build_study(data={"by": None, "keep": {"room": "noisy"}}, **POOLED)
        (expected,) = fit_table(shared_tracking_uri, tmp_path_factory, study, build_table()).fits
        assert result.fits[1].parameters == pytest.approx(expected.parameters, rel=1e-3)
        assert dict(result.groups[1].score) == pytest.approx(dict(expected.score), rel=1e-4)

    def test_each_cell_has_its_maximum_likelihood_variance(self, result):
        fitted_variances = {
            cell.levels["room"]: cell.parameters["variance"].median for cell in result.groups
        }
        assert fitted_variances == pytest.approx(
            compute_variances(build_table(), ["room"]).to_dict(), rel=0.01
        )

    def test_simulation_uses_each_cells_parameters(self, result):
        expected = np.sqrt(np.mean(list(VARIANCES.values())))
        assert result.predicted.statistics["sd_first_half"] == pytest.approx(expected, rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SETTINGS, POOLED], ids=["each", "pooled"])
def test_comparison_pairs_people_overall_and_in_each_cell(in_process, settings):
    table, study = build_table(is_within=True, person_count=6), build_study(True, **settings)
    models = ["no-learning", "kfu-local"]
    result = catfit.compare(study, data=table, models=models, out="run")
    fits = [catfit.fit(result.studies[m], data=table, out=f"run/fits/{m}") for m in models]

    def compute_bic(fit):
        rows = fit.table("trial_predictions").to_pandas().query("not held_out")
        penalty = fit.best.statistics["bic"] + 2 * fit.best.statistics["log_likelihood"]
        return penalty / 12 - 2 * rows.groupby(["room", "participant"]).log_probability.sum()

    differences = compute_bic(fits[1]) - compute_bic(fits[0])
    by_person = [
        differences.groupby("participant").sum(),
        differences["calm"],
        differences["noisy"],
    ]
    for ranking, expected in zip([result, *result.groups], by_person, strict=True):
        gap = ranking.models[1].bic_gap
        assert gap.size == pytest.approx(abs(expected.sum()), abs=0.01)
        assert gap.standard_error == pytest.approx(6 * expected.sem(), abs=0.01)


@pytest.mark.slow
def test_report_of_pooled_fits_has_each_cells_interval(in_process):
    result = catfit.fit(build_study(**POOLED), data=build_table(person_count=4), level=0.99)
    tables = {table.title: table for table in result.build_document().tables}
    intervals = {row[1]: row[3].split(" to ") for row in tables["Intervals for parameters"].rows}
    for room, variance in VARIANCES.items():
        low, high = map(float, intervals[f"room={room}"])
        assert variance / 2 < low < variance < high < 2 * variance
