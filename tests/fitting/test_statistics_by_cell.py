"""Fits to the statistics of several cells at once."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import catfit
from catfit.config.reading import read_study
from catfit.errors import InputError
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from catfit.search.objective import Evaluation
from tests.fitting.conditions import (
    SMALL_SEARCH,
    VARIANCES,
    build_study,
    build_table,
    compute_deviations,
)
from tests.fitting.support import run_in_process

TARGETS = ["sd_first_half", "sd_second_half"]


def resolve(table=None, **settings):
    table = build_table(settings.get("is_within", False)) if table is None else table
    return resolve_study(read_study(build_study(**{"targets": TARGETS, **settings})), table)


def simulate(resolved, values):
    model = resolved.model
    candidate = model.spec.build_candidate(values)[None]
    return (
        model.build_simulator().estimate_statistics(candidate, Replications(512, 0), False).values
    )


def test_targets_are_each_cells_statistics():
    table = build_table()
    late_trials = table[table.trial >= 40]
    targets = resolve(table).study.targets
    assert len(targets) == 4
    for room, sd in compute_deviations(late_trials).groupby(late_trials.room).std().items():
        assert targets[f"sd_second_half[{room}]"].value == pytest.approx(sd, rel=1e-4)


def test_parameters_are_shared_by_default():
    assert list(resolve().study.ranges) == ["variance"]


def test_varied_parameter_acts_only_in_its_cell():
    values = {f"variance[{room}]": variance for room, variance in VARIANCES.items()}
    statistics = simulate(resolve(vary="variance"), values)
    for room, variance in VARIANCES.items():
        assert statistics[f"sd_first_half[{room}]"] == pytest.approx(variance**0.5, rel=0.02)


def test_range_of_one_cell_overrides_the_parameters_range():
    ranges = {"variance": [0.01, 1], "variance[noisy]": [0.1, 2]}
    study = resolve(vary=["variance"], ranges=ranges).study
    assert study.ranges == {"variance[calm]": (0.01, 1), "variance[noisy]": (0.1, 2)}


def test_parameter_may_be_fixed_in_one_cell():
    settings = {"ranges": {"variance": [0.01, 1]}, "fixed": {"variance[calm]": 0.04}}
    assert list(resolve(vary=["variance"], **settings).study.ranges) == ["variance[noisy]"]


def test_varied_parameter_is_searched_although_it_is_not_by_default():
    assert list(resolve(vary=["lapse"]).study.ranges) == ["variance", "lapse[calm]", "lapse[noisy]"]


def test_resolved_study_resolves_to_itself():
    study = resolve(vary=["variance"]).study
    assert resolve_study(read_study(study), build_table()).study == study


def test_parameter_varies_only_over_conditions_that_are_constant_in_a_sequence():
    study = resolve(vary=["variance"], data={"by": ["room", "half"]}).study
    assert list(study.ranges) == ["variance[calm]", "variance[noisy]"]
    assert "sd_second_half[calm, second]" in study.targets
    assert "sd_second_half[calm, first]" not in study.targets


@pytest.mark.slow
def test_learner_is_not_reset_where_the_condition_changes():
    """The second half's cell must equal the second half of a simulation without conditions."""
    table, settings = build_table(), {"model": "kfu-local"}
    by_half = simulate(resolve(table, data={"by": "half"}, **settings), {})
    overall = simulate(resolve(table, data={"by": None}, **settings), {})
    assert overall["sd_first_half"] > 1.1 * overall["sd_second_half"]
    assert by_half["sd_second_half[second]"] == pytest.approx(overall["sd_second_half"], rel=0.03)


def test_tolerance_is_the_standard_error_over_people():
    table = build_table(is_within=True, person_count=24, person_sd=1.0)
    first_block = table[table.block == 0]
    accuracy = (
        (np.floor(first_block.response) == first_block.target)
        .groupby(first_block.participant)
        .mean()
    )
    resolved = resolve(table, is_within=True, data={"by": None}, targets=["accuracy_first_block"])
    tolerance = resolved.study.targets["accuracy_first_block"].tolerance
    assert tolerance == pytest.approx(accuracy.sem(), rel=0.07)
    assert resolved.method.build_density(resolved).participant_count == 24


def test_density_has_the_correlation_between_cells_of_the_same_people():
    table = build_table(True, person_count=60, person_sd=0.7)
    resolved = resolve(table, is_within=True, targets=["sd_first_half"])
    early_trials = table[table.trial < 40]
    squares = (
        (compute_deviations(early_trials) ** 2)
        .groupby([early_trials.participant, early_trials.room])
        .mean()
    )
    expected = squares.unstack().corr().iloc[0, 1]
    (density,) = resolved.method.build_density(resolved).kernels
    assert density.participant_count == 60
    assert density.correlation[0, 1] == pytest.approx(expected, abs=0.1)


def test_density_between_participants_is_a_t_with_each_cells_degrees_of_freedom():
    resolved = resolve(build_table(person_count=9), targets=["sd_first_half"])
    residuals = np.array([0.0, 1.0, 3.0])
    statistics = {n: t.value + t.tolerance * residuals for n, t in resolved.study.targets.items()}
    evaluation = Evaluation(np.zeros(3), np.zeros(3, int), statistics, {})
    energy = resolved.method.build_density(resolved).compute_energy(evaluation)
    log_density = stats.t.logpdf(residuals, df=4) + stats.t.logpdf(residuals, df=3)
    assert energy == pytest.approx(log_density[0] - log_density)


def test_halves_of_one_group_are_one_sample():
    resolved = resolve(data={"by": ["room", "half"]})
    kernels = resolved.method.build_density(resolved).kernels
    assert [(set(kernel.targets), kernel.participant_count) for kernel in kernels] == [
        ({f"sd_first_half[{room}, first]", f"sd_second_half[{room}, second]"}, 6)
        for room in VARIANCES
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vary": ["variance"], "data": {"by": None}}, "vary needs conditions"),
        ({"vary": ["variance"], "data": {"by": "half"}}, "half changes within a participant"),
        ({"vary": ["varience"]}, "varience"),
        ({"vary": ["v_c"]}, "v_c has no effect"),
        ({"vary": ["variance"], "fixed": {"variance": 0.1}}, "both fixed and listed in vary"),
        ({"targets": {"sd_first_half": 0.3}}, r'write "sd_first_half\[calm\]"'),
        ({"targets": ["sd_first_half[loud]"]}, "loud"),
    ],
)
def test_invalid_setting_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        resolve(**settings)


@pytest.mark.parametrize("analyse", [catfit.recover, catfit.map_patterns])
def test_analysis_without_conditions_rejects_them(analyse):
    with pytest.raises(InputError, match="does not analyse conditions"):
        analyse(build_study(), data=build_table())


def test_recover_rejects_several_problems_for_one_person():
    with pytest.raises(InputError, match="here 12 did 24"):
        catfit.recover(build_study(True, {"by": None}), data=build_table(is_within=True))


@pytest.fixture(scope="module")
def varied_fit(shared_tracking_uri, tmp_path_factory):
    criterion = {"criterion": {"blocks": 5, "carry_forward": True}}
    study = build_study(data={"by": None, **criterion}, targets=TARGETS, search=SMALL_SEARCH)
    with run_in_process(tmp_path_factory.mktemp("fit"), shared_tracking_uri):
        return catfit.fit(study, data=build_table(), by="room", vary="variance", level=0.99)


@pytest.mark.slow
class TestFit:
    def test_each_cell_gets_its_true_variance(self, varied_fit):
        variances = {cell.levels["room"]: cell.parameters["variance"] for cell in varied_fit.groups}
        assert variances == pytest.approx(VARIANCES, rel=0.15)

    def test_cells_losses_sum_to_the_loss(self, varied_fit):
        assert sum(cell.loss for cell in varied_fit.groups) == pytest.approx(varied_fit.best.loss)

    def test_intervals_cover_the_true_variances(self, varied_fit):
        intervals = varied_fit.uncertainty.fits[0].parameters
        calm, noisy = intervals["variance[calm]"], intervals["variance[noisy]"]
        assert calm.low < 0.04 < calm.high < noisy.low < 0.16 < noisy.high

    def test_interval_of_the_ratio_covers_the_true_ratio_and_excludes_1(self, varied_fit):
        ratio = varied_fit.uncertainty.fits[0].contrasts["variance[noisy] / variance[calm]"]
        assert 2 < ratio.low < 4 < ratio.high < 8

    def test_curve_table_names_the_cells(self, varied_fit):
        curves = varied_fit.table("winner_accuracy_by_block").to_pandas().groupby("cell").value
        assert curves.apply(list).to_dict() == {
            f"room={cell.levels['room']}": cell.fitted.curves["accuracy_by_block"].values
            for cell in varied_fit.groups
        }

    def test_fit_reports_that_it_does_not_carry_forward(self, varied_fit):
        assert any("carry_forward applies only to describe" in t for t in varied_fit.findings)


@pytest.mark.slow
def test_comparison_varies_a_parameter_in_the_models_that_have_it(in_process):
    study = build_study(targets=TARGETS, search=SMALL_SEARCH)
    models = ["kfu-local", "no-learning"]
    result = catfit.compare(study, data=build_table(), models=models, vary="variance")
    assert [item.vary for item in result.studies.values()] == [None, ["variance"]]
    assert result.models[0].model == "no-learning"
    for model in result.models:
        losses = [m.loss for cell in result.groups for m in cell.models if m.model == model.model]
        assert sum(losses) == pytest.approx(model.loss)


def test_problem_gives_the_same_loss_after_pickling_for_a_worker():
    problem = resolve(vary=["variance"]).build_problem()
    arguments = np.array([[0.04, 0.16]]), Replications(32, 0)
    expected = problem.evaluate(*arguments).loss
    model = pickle.loads(pickle.dumps(problem.model))
    assert replace(problem, model=model).evaluate(*arguments).loss == expected
