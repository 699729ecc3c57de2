"""The compiled production task against the reference, at the defaults and at every corner.

Trajectories are chaotic in much of the range, so no tolerance on them is sound everywhere. Single
steps are compared from identical states, within the reference's own sensitivity to rounding of
that state. Whole runs are compared wherever the reference is insensitive to rounding.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from catfit.models.core.chunks import iter_chunks
from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.kernels.lanes import WIDTH
from catfit.models.kernels.packing import pack_lanes
from catfit.models.responses.tasks import PRODUCTION
from tests.models import reference
from tests.models.support import (
    VARIANTS,
    assert_close,
    build_corner_candidates,
    build_model,
    build_uniform_design,
    create_kernel,
    create_reference_learner,
    draw_schedule,
    list_blocks,
    run_production,
    run_reference,
    unpack_all,
    unpack_output,
)

parametrize_variant = pytest.mark.parametrize("variant", VARIANTS)
parametrize_category_count = pytest.mark.parametrize(
    "category_count", [4, *(pytest.param(count, marks=pytest.mark.slow) for count in (2, 30))]
)


def build_short_design(category_count):
    return build_uniform_design(category_count, 4, max(1, 24 // category_count))


def perturb_array(array, magnitude, rng):
    noise = rng.uniform(-magnitude, magnitude, array.shape)
    return array * (1 + (noise if array.ndim < 3 else (noise + noise.transpose(0, 2, 1)) / 2))


def compute_largest_terms(learner, exemplar, label, practice):
    """Return the label's term of a gradient step, before its weight 1 - p_c cancels."""
    if learner.rule != "mlga":
        return {}
    p, lanes, h = learner.p, np.arange(len(label)), learner.h[label].max(axis=1)
    d, s = exemplar - learner.means[lanes, label], learner.variances[lanes, label] + p["v_c"]
    sigma_rate = np.maximum(p["eps_sigma_diag"], 2 * p.get("eps_sigma_off", 0))
    return {
        "psi": p["eps_practice" if practice else "eps_psi"] * h * abs(d / s),
        "sigma": sigma_rate * h**2 * abs(d**2 / s - 1) / (2 * s),
    }


@parametrize_category_count
@parametrize_variant
@pytest.mark.parametrize("precision", [None, "float64"], ids=["native", "float64"])
@np.errstate(all="ignore")
def test_single_steps_from_identical_states_match_the_reference(precision, variant, category_count):
    model, options = build_model(variant, precision)
    eps, rng = np.finfo(model.precision).eps, np.random.default_rng(0)
    candidates, design = build_corner_candidates(model, options), build_short_design(category_count)
    candidates = candidates.astype(model.precision).astype(float)
    lanes, first_main = np.arange(len(candidates)), design.practice_trial_count
    schedule = draw_schedule(design, len(lanes), seed=1)
    learner = create_reference_learner(model, options, category_count, candidates)
    comparison_counts = np.zeros(len(lanes), int)

    for t in (0, 1, 2, *np.add(first_main, (-1, 0, 1, 30)), design.trial_count - 1):
        schedule.feedback[:, :t], schedule.feedback[:, t:] = True, False
        _, psi, sigma = run_production(model, category_count, candidates, schedule)
        schedule.feedback[:, t] = True
        output, *stepped = run_production(model, category_count, candidates, schedule)
        target = unpack_all(schedule.target)[lanes, t]
        exemplar = output["exemplar"][:, t].astype(float)
        label = np.clip(np.floor(np.nan_to_num(exemplar)), 0, category_count + 1).astype(int)

        learner.psi, learner.sigma = psi, sigma
        terms, outcomes = compute_largest_terms(learner, exemplar, label, t < first_main), []
        for magnitude in [0] + [eps] * 8:
            learner.psi, learner.sigma = (
                perturb_array(psi, magnitude, rng),
                perturb_array(sigma, magnitude, rng),
            )
            predicted = learner.means[lanes, target], learner.variances[lanes, target]
            learner.learn_exemplar(
                perturb_array(exemplar, magnitude, rng), label, practice=t < first_main
            )
            outcomes.append((*predicted, learner.psi, learner.sigma))

        offsets = reference.compute_means(learner.h, psi) - (category_count + 2) / 2
        is_bounded = np.abs(offsets).max(axis=1) <= 10 * category_count
        comparison_counts += is_bounded
        actual = (
            output["prototype_mean"][:, t],
            output["prototype_sd"][:, t].astype(float) ** 2,
            *stepped,
        )
        for name, value, reference_values in zip(
            ("mean", "variance", "psi", "sigma"), actual, zip(*outcomes, strict=True), strict=True
        ):
            reference_values = np.reshape(reference_values, (len(reference_values), len(lanes), -1))
            error = np.abs(value.reshape(len(lanes), -1) - reference_values[0]).max(axis=1)
            scale = abs(reference_values[0]).max(axis=1) + terms.get(name, 0)
            rounding = np.ptp(reference_values, axis=0).max(axis=1) + eps * scale
            tolerance = 200 * rounding
            if name == "sigma" and variant.endswith("psd"):
                # The bound on σ_12 is the square root of a difference that may be only rounding.
                tolerance += 3 * np.sqrt(
                    eps * reference_values[0, :, 0] * reference_values[0, :, 4]
                )
            exceeds_tolerance = is_bounded & ~(error <= tolerance)
            assert not exceeds_tolerance.any(), (name, t, candidates[exceeds_tolerance])
    assert comparison_counts.min() >= 1
    assert comparison_counts.mean() > 4


@parametrize_category_count
@parametrize_variant
@np.errstate(all="ignore")
def test_whole_runs_match_the_reference_where_it_is_insensitive_to_rounding(
    variant, category_count
):
    model, options = build_model(variant, "float64")
    design = build_short_design(category_count)
    candidates = np.repeat(build_corner_candidates(model, options), 2, axis=0)
    schedule = draw_schedule(design, len(candidates), seed=2)
    first_main = design.practice_trial_count
    output, _, _ = run_production(model, category_count, candidates, schedule)
    (targets, run), (_, perturbed) = (
        run_reference(
            create_reference_learner(model, options, category_count, values), design, schedule
        )
        for values in (candidates, perturb_array(candidates, 1e-10, np.random.default_rng(3)))
    )
    drift = np.maximum(
        np.abs(run.responses - perturbed.responses),
        np.abs(run.means - perturbed.means)[:, 1:].max(2),
    )
    is_insensitive = np.logical_and.accumulate(drift < 1e-7, axis=1)
    assert is_insensitive.mean() > 0.15

    lane, trial = np.indices(targets.shape)
    means_before = run.means[:, :-1]
    signed_shifts = np.diff(run.means, axis=1) * np.sign(run.responses[:, :, None] - means_before)
    signed_shifts[:, :, [0, -1]] = 0
    expected = {
        "exemplar": run.responses,
        "deviation": run.responses - targets - 0.5,
        "correct": np.floor(run.responses) == targets,
        "prototype_mean": means_before[lane, trial, targets],
        "prototype_sd": np.sqrt(run.variances[lane, trial, targets]),
        "pull": signed_shifts[lane, trial, targets],
        "push": -signed_shifts[lane, trial, targets - 1] - signed_shifts[lane, trial, targets + 1],
    }
    # Without response noise the exemplar lies on the prototype, so rounding sets the sign.
    has_direction = is_insensitive & (expected["prototype_sd"] > 1e-5)
    for name, value in expected.items():
        included = has_direction if name == "pull" else is_insensitive
        assert_close(
            output[name][:, first_main:][included], value[included], atol=1e-5, err_msg=name
        )
    assert_array_equal(
        output["diverged"][is_insensitive[:, -1]], run.find_divergences()[is_insensitive[:, -1]]
    )
    assert np.mean(output["diverged"] == run.find_divergences()) > 0.95


@parametrize_category_count
@parametrize_variant
def test_statistics_at_the_defaults_match_the_reference(variant, category_count):
    model, options = build_model(variant)
    design, replications = build_short_design(category_count), Replications(40, seed=4)
    # The published learning rates make learning chaotic with thirty categories.
    small_steps = {
        "eps_psi": 1e-4,
        "eps_practice": 1e-4,
        "eps_sigma_off": 1e-9,
        "eps_sigma_diag": 1e-9,
    }
    candidate = model.build_candidate(
        options | (small_steps if options and category_count == 30 else {})
    )
    actual = Simulator(model, PRODUCTION, design).estimate_statistics(candidate[None], replications)

    (chunk,) = iter_chunks(design, PRODUCTION.response, replications)
    learner = create_reference_learner(model, options, category_count, np.tile(candidate, (40, 1)))
    targets, run = run_reference(learner, design, chunk.schedule)
    blocks = list_blocks(design)
    trials = reference.list_trials(targets, run.responses, blocks)
    expected = reference.compute_production_statistics(trials, blocks, category_count)
    assert actual.divergence_counts[0] == run.find_divergences().sum() == 0
    for name, value in (expected | reference.compute_prototype_moves(targets, run)).items():
        tolerance = 1e-5 + 0.1 * np.nan_to_num(actual.standard_errors[name][0])
        may_be_undefined = category_count != 4  # 2: no push_growth; 30: empty cells
        assert_close(
            actual.values[name][0], value, atol=tolerance, equal_nan=may_be_undefined, err_msg=name
        )


@parametrize_category_count
@parametrize_variant
@pytest.mark.slow
def test_native_precision_matches_float64_statistics_at_every_corner(variant, category_count):
    """Chaotic trajectories separate, and then differ as much as two independent samples do."""
    (native, options), (double, _) = build_model(variant), build_model(variant, "float64")
    candidates, replications = build_corner_candidates(native, options), Replications(128, seed=9)
    design = build_uniform_design(category_count, 12, 40 // category_count)
    actual, expected = (
        Simulator(model, PRODUCTION, design).estimate_statistics(
            candidates, replications, with_standard_errors=False, with_controls=False
        )
        for model in (native, double)
    )
    assert_close(actual.divergence_counts, expected.divergence_counts, atol=10)
    is_bounded = np.minimum(actual.divergence_counts, expected.divergence_counts) == 0
    assert is_bounded.sum() >= 4
    errors = (
        Simulator(double, PRODUCTION, design)
        .estimate_statistics(candidates[is_bounded], replications, with_controls=False)
        .standard_errors
    )
    z_scores = []
    for name in PRODUCTION.statistics:
        a, b = actual.values[name][is_bounded], expected.values[name][is_bounded]
        assert_array_equal(np.isnan(a), np.isnan(b), err_msg=name)
        z_score = np.nan_to_num(abs(a - b) / (1e-4 + np.nan_to_num(errors[name])))
        assert z_score.max() < 4, (name, candidates[is_bounded][z_score.argmax()])
        z_scores.append(z_score)
    assert np.mean(np.max(z_scores, axis=0) < 0.1) > 0.5


@parametrize_variant
def test_feedback_mask_stops_learning_in_that_lane_only(variant):
    model, options = build_model(variant)
    design, candidates = build_short_design(4), np.tile(model.build_candidate(options), (WIDTH, 1))
    schedule = draw_schedule(design, WIDTH, seed=5)
    unmasked, *_ = run_production(model, 4, candidates, schedule)
    schedule.feedback[0, 20:60, 3] = False
    masked, *_ = run_production(model, 4, candidates, schedule)
    assert_array_equal(np.delete(masked["exemplar"], 3, 0), np.delete(unmasked["exemplar"], 3, 0))
    assert not masked["pull"][3, 20:60].any()
    assert not masked["push"][3, 20:60].any()

    # That lane behaves as if the masked trials were deleted.
    reduced_schedule = type(schedule)(
        *(np.delete(array, np.s_[20:60], axis=1) for array in schedule)
    )
    skipped, *_ = run_production(model, 4, candidates, reduced_schedule)
    assert_array_equal(np.delete(masked["exemplar"][3], np.s_[20:60]), skipped["exemplar"][3])
    assert np.all(masked["exemplar"][3, 60:] != unmasked["exemplar"][3, 60:])


@parametrize_variant
def test_packs_give_the_same_output_batched_and_unbatched(variant):
    model, options = build_model(variant)
    corners = build_corner_candidates(model, options)
    candidates = corners[np.random.default_rng(6).integers(len(corners), size=3 * WIDTH)]
    schedule = draw_schedule(build_short_design(4), 3 * WIDTH, seed=6)
    unbatched, *_ = run_production(model, 4, candidates, schedule)
    for is_detailed in (True, False):
        kernel = create_kernel(model, PRODUCTION, 4, schedule.target.shape, is_detailed)
        batched = unpack_output(kernel.run_schedule(pack_lanes(candidates), schedule), 3 * WIDTH)
        assert np.isfinite(batched["deviation"]).mean() > 0.5
        for name in ("diverged", "deviation", "correct", "pull", "push"):
            assert_array_equal(batched[name], unbatched[name])


def test_one_distant_or_non_finite_response_is_a_divergence():
    """The prototypes stay at 3 with an SD of 1, so the noise is the distance from the centre."""
    model, _ = build_model("kfu-local")
    distances = [0, 39.9, -39.9, 40.1, -40.1, np.inf, np.nan]
    schedule = draw_schedule(build_short_design(4), len(distances), seed=7)
    schedule.feedback[:] = False
    schedule.noise[0, 50, : len(distances)] = distances
    candidates = np.tile(model.build_candidate({"sigma0": 1}), (len(distances), 1))
    output, *_ = run_production(model, 4, candidates, schedule)
    assert output["diverged"].tolist() == [False] * 3 + [True] * 4
    assert not output["correct"][1:, 50].any()


def test_schedule_of_another_shape_is_rejected():
    model, schedule = (
        build_model("kfu-local")[0],
        draw_schedule(build_short_design(4), WIDTH, seed=8),
    )
    with pytest.raises(ValueError, match="shape"):
        create_kernel(model, PRODUCTION, 4, (1, 10)).run_schedule(
            model.build_candidate({})[:, None], schedule
        )
