"""The accumulated statistics and their controls against the reference, on random trials."""

import numpy as np
import pytest

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.statistic import PackedTrials, compute_jackknife_errors, draw_shuffle
from catfit.models.kernels.lanes import WIDTH
from catfit.models.kernels.packing import allocate_packed, pack_lanes
from catfit.models.responses.tasks import PRODUCTION
from catfit.models.statistics.ordered import ProductionAccumulator
from tests.models import reference
from tests.models.support import assert_close, assert_statistics_close

STATISTICS, CURVES = PRODUCTION.statistics, PRODUCTION.curves
CENTRED = [name for name, statistic in STATISTICS.items() if "centred" in statistic.controls]
parametrize_precision = pytest.mark.parametrize("precision", [np.float32, np.float64])


def accumulate_by_lane(category_count, edges, targets, responses, valid=None, precision=np.float64):
    """Return the accumulator, and the sums of (participants, trials) arrays with both controls.

    The blocks lie between `edges`. Pull and push are two arbitrary functions of the response.
    """
    targets, responses = np.atleast_2d(targets, responses)
    valid = np.ones(targets.shape, bool) if valid is None else np.atleast_2d(valid)
    padding_rows = np.zeros((-len(valid) % WIDTH, valid.shape[1]), bool)
    columns = {
        "deviation": responses - targets - 0.5,
        "pull": responses / 7,
        "push": responses / 11,
    }
    counts = tuple((int(length), *[0] * (category_count - 1)) for length in np.diff(edges))
    design = BlockDesign(counts, practice_count=0)
    trials = PackedTrials(
        target=pack_lanes(targets.astype(np.uint8)),
        valid=pack_lanes(np.vstack([valid, padding_rows])),
        correct=pack_lanes(np.floor(responses) == targets),
        stimulus=None,
        segment_edges=design.segment_edges + np.float32(edges[0]),
        columns={name: pack_lanes(column.astype(precision)) for name, column in columns.items()},
    )
    accumulator = ProductionAccumulator(design, {})
    sums = allocate_packed((3, len(trials.target), accumulator.size), np.float64)
    accumulator.add_trials(trials, sums[0])
    accumulator.add_controls(trials, draw_shuffle(trials.valid, np.random.default_rng(6)), sums[1:])
    by_lane = accumulator.unpack_sums(sums).reshape(3, -1, accumulator.size)
    return accumulator, by_lane.swapaxes(0, 1)


def compute_statistics(*arguments, **options):
    accumulator, sums = accumulate_by_lane(*arguments, **options)
    return accumulator.compute_statistics(sums.sum(axis=0))


def draw_trials(rng, participant_count, trial_count, category_count, invalid_rate):
    """Draw unequally frequent targets, individual biases, and NaN for every invalid response."""
    frequencies = rng.dirichlet(np.full(category_count, 3))
    targets = 1 + rng.choice(category_count, (participant_count, trial_count), p=frequencies)
    responses = targets + rng.normal(
        rng.normal(0.5, 0.2, (participant_count, 1)), 0.4, targets.shape
    )
    valid = rng.random(targets.shape) >= invalid_rate
    return targets, np.where(valid, responses, np.nan), valid


def compute_reference(targets, responses, valid, edges, category_count):
    targets, responses, valid = (x[:, edges[0] :] for x in (targets, responses, valid))
    blocks = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    trials = reference.list_trials(targets, responses, blocks, valid)
    pairs = reference.list_pairs(trials)
    by_distance = reference.compute_push_curve(pairs, category_count)
    correct_responses = [
        (t.target, responses[t.participant, t.number]) for t in trials if t.correct
    ]
    neighbour_count = sum(
        1 <= k <= category_count for c, _ in correct_responses for k in (c - 1, c + 1)
    )
    unbiased = reference.list_trials(targets, responses, blocks, valid, centred=True)
    centred = reference.compute_production_statistics(unbiased, blocks, category_count)
    curve = reference.compute_accuracy_curve(trials, blocks)
    return reference.compute_production_statistics(trials, blocks, category_count) | {
        "accuracy_by_block": curve,
        "accuracy_last_block": curve[-1],  # a block design has one last block for all
        "push_table": reference.compute_push_table(pairs, category_count),
        "push_by_distance": by_distance,
        "push_nearest": by_distance[0],
        "push_farthest": by_distance[-1],
        "prototype_pull": reference.compute_mean(x / 7 for _, x in correct_responses),
        "neighbour_push": sum(x / 11 for _, x in correct_responses) / neighbour_count
        if correct_responses
        else np.nan,
        **{f"{name}_centred": centred[name] for name in CENTRED},
    }


def assert_matches_reference(data, edges, category_count, precision, max_undefined):
    actual = compute_statistics(category_count, edges, *data, precision)
    expected = compute_reference(*data, edges, category_count)
    assert set(expected) >= {*STATISTICS, *CURVES}
    tolerance = 1e-5 if precision == np.float32 else 1e-9
    assert_statistics_close(actual, expected, max_undefined, rtol=tolerance, atol=tolerance)


@parametrize_precision
@pytest.mark.parametrize("invalid_rate", [0, 0.3])
@pytest.mark.parametrize(
    ("category_count", "participant_count", "edges", "max_undefined"),
    [
        (4, WIDTH + 5, [0, 40, 80], 0),
        (4, 3, [5, 12, 163, 164, 206], 0),  # a block across both halves, and one of 1 trial
        (2, 1, [3, 300], 2),
        (30, 7, [0, 90, 151], 5),  # most cells are empty
    ],
)
def test_statistics_match_the_reference(
    category_count, participant_count, edges, max_undefined, invalid_rate, precision
):
    data = draw_trials(
        np.random.default_rng(0), participant_count, edges[-1], category_count, invalid_rate
    )
    data[2][:, : edges[0]] = False
    assert_matches_reference(data, edges, category_count, precision, max_undefined)


def test_minimal_tables_are_undefined_exactly_where_the_reference_is():
    rng = np.random.default_rng(1)
    for _ in range(200):
        category_count, edges = rng.choice([2, 4]), np.cumsum([0, *rng.integers(1, 6, 2)])
        data = draw_trials(rng, rng.integers(1, 3), edges[-1], category_count, 0.2)
        assert_matches_reference(data, edges, category_count, np.float64, max_undefined=np.inf)


def test_trials_separated_by_a_gap_are_not_paired():
    targets, responses, valid = draw_trials(np.random.default_rng(2), 5, 100, 2, invalid_rate=0)
    valid[:, ::2] = False
    actual = compute_statistics(2, [0, 50, 100], targets, responses, valid)
    defined = {name for name in STATISTICS if not np.isnan(actual[name])}
    assert defined == {
        *("accuracy_first_block", "accuracy_last_block", "sd_first_half", "sd_second_half"),
        *("prototype_pull", "neighbour_push"),
    }


def test_without_valid_trials_all_statistics_are_undefined():
    actual = compute_statistics(4, [0, 2, 4], [1, 1, 2, 3], [1.2, 1.4, 2.1, 3.3], [False] * 4)
    assert [name for name, value in actual.items() if not np.isnan(value).all()] == []


@pytest.mark.parametrize(
    ("trial_count", "precision"),
    [(10, np.float32), (480, np.float64), (480, np.float32)],
)
def test_constant_deviations_have_no_correlation(trial_count, precision):
    for response in np.linspace(1.01, 1.99, 50):
        data = [1] * trial_count, [response] * trial_count
        actual = compute_statistics(2, [0, trial_count], *data, precision=precision)
        assert np.isnan(actual["repeat_correlation"]), response


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_response_that_is_not_finite_makes_its_statistics_undefined(value):
    targets, responses, valid = draw_trials(np.random.default_rng(3), 5, 100, 4, invalid_rate=0)
    targets[0, 70:72], responses[0, 70:72] = 2, (2.5, value)
    actual = compute_statistics(4, [0, 50, 100], targets, responses, valid)
    for name in ("sd_second_half", "repeat_correlation", "push_slope", "push_nearest"):
        assert np.isnan(actual[name]), name
    for name in ("sd_first_half", "push_slope_first_half", "accuracy_last_block"):
        assert np.isfinite(actual[name]), name


def test_jackknife_matches_leaving_out_each_participant():
    data, edges = draw_trials(np.random.default_rng(4), 6, 600, 4, 0.1), [0, 250, 600]
    accumulator, sums = accumulate_by_lane(4, edges, *data)
    errors = compute_jackknife_errors(accumulator, sums[:6])
    leave_one_out = [
        compute_reference(*(np.delete(x, i, 0) for x in data), edges, 4) for i in range(6)
    ]
    for name in (*STATISTICS, *CURVES):
        values = np.array([statistics[name] for statistics in leave_one_out])
        expected = np.sqrt(5 / 6 * ((values - values.mean(axis=0)) ** 2).sum(axis=0))
        assert_close(errors[name], expected, rtol=1e-8, err_msg=name)


def measure_injected_effect(bias=0.0, autocorrelation=0.0, push=0.0):
    """Return the statistics of noise of SD 0.1, plus individual biases or a sequence effect."""
    rng = np.random.default_rng(5)
    targets = rng.integers(1, 5, (200, 480))
    deviations = rng.normal(0, 0.1, targets.shape)
    for t in range(1, 480):
        deviations[:, t] += autocorrelation * deviations[:, t - 1] + push * (
            targets[:, t - 1] - 2.5
        )
    deviations += np.take_along_axis(rng.normal(0, bias, (200, 5)), targets, axis=1)
    return compute_statistics(4, [0, 480], targets, targets + 0.5 + deviations)


def test_centring_removes_an_individual_bias_and_shuffling_keeps_it():
    actual = measure_injected_effect(bias=0.1)
    for suffix, r, sd in (("", 0.5, 0.141), ("_centred", 0, 0.1), ("_shuffled", 0.5, 0.141)):
        assert actual[f"repeat_correlation{suffix}"] == pytest.approx(r, abs=0.04)
        assert actual[f"sd_first_half{suffix}"] == pytest.approx(sd, rel=0.04)


@pytest.mark.parametrize(
    ("effect", "name", "size"),
    [("autocorrelation", "repeat_correlation", 0.5), ("push", "push_slope", -0.04)],
)
def test_shuffling_removes_a_sequence_effect_and_centring_keeps_it(effect, name, size):
    actual = measure_injected_effect(**{effect: size})
    assert actual[name] == pytest.approx(size, rel=0.06)
    assert actual[f"{name}_centred"] == pytest.approx(size, rel=0.06)
    assert abs(actual[f"{name}_shuffled"]) < 0.06 * abs(size)


def test_linear_push_grows_with_distance():
    assert_close(
        measure_injected_effect(push=-0.04)["push_by_distance"], [0.04, 0.08, 0.12], atol=0.004
    )
