"""Generated schedules hold the design's trials, in a uniformly random order."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy import stats

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.statistic import draw_shuffle
from catfit.models.kernels.lanes import WIDTH
from tests.models.support import MIN_P_VALUE, draw_schedule, unpack_all

UNBALANCED = BlockDesign(((3, 0, 1, 2), (1, 1, 1, 1), (0, 5, 2, 0)), practice_count=2)


def test_every_lane_has_the_trial_counts_of_the_design():
    targets = unpack_all(draw_schedule(UNBALANCED, 2 * WIDTH, seed=0).target)
    expected = [[2] * 6] + [[0, *counts, 0] for counts in UNBALANCED.trial_counts]
    for lane in targets:
        actual = [np.bincount(part, minlength=6) for part in np.split(lane, [12, 18, 22])]
        assert_array_equal(actual, expected)


def test_only_main_trials_of_active_lanes_are_valid():
    schedule = draw_schedule(UNBALANCED, WIDTH + 3, seed=0)
    lane, trial = np.indices((2 * WIDTH, 29))
    assert_array_equal(unpack_all(schedule.practice), trial < 12)
    assert_array_equal(unpack_all(schedule.valid), (trial >= 12) & (lane < WIDTH + 3))
    assert schedule.feedback.all()


def test_practice_exemplars_are_uniform_and_noise_is_normal():
    schedule = draw_schedule(UNBALANCED, 1024, seed=1)
    offsets = (schedule.stimulus[:, :, 0] - schedule.target)[schedule.practice]
    assert 0 <= offsets.min() <= offsets.max() <= 1
    assert stats.kstest(offsets, "uniform").pvalue > MIN_P_VALUE
    assert stats.kstest(schedule.noise[schedule.valid], "norm").pvalue > MIN_P_VALUE


def test_all_orders_of_two_spans_are_equally_likely_together():
    design = BlockDesign(((1, 0, 0, 0), (1, 1, 1, 1), (1, 1, 1, 0), (0, 0, 0, 1)), practice_count=0)
    order = unpack_all(draw_schedule(design, 2**15, seed=2).target)
    assert np.all(order[:, [0, 8]] == [1, 4])
    assert np.all(np.sort(order[:, 1:5]) == [1, 2, 3, 4])
    counts = np.unique(order, axis=0, return_counts=True)[1]
    assert len(counts) == 24 * 6
    assert stats.chisquare(counts).pvalue > MIN_P_VALUE


def test_each_trial_of_a_block_has_the_block_frequencies():
    targets = unpack_all(draw_schedule(UNBALANCED, 4096, seed=3).target)
    frequencies = [np.full(6, 2)] * 12 + [
        np.pad(counts, 1) for counts in UNBALANCED.trial_counts for _ in range(sum(counts))
    ]
    for column, frequency in zip(targets.T, frequencies, strict=True):
        actual = np.bincount(column, minlength=6)[frequency > 0]
        assert (
            stats.chisquare(actual, 4096 * frequency[frequency > 0] / frequency.sum()).pvalue
            > MIN_P_VALUE
        )


def test_control_shuffle_keeps_each_trial_in_its_lane_and_out_of_practice():
    shape = (3, 40, WIDTH)
    identity = np.arange(np.prod(shape)).reshape(shape)
    shuffle = draw_shuffle(np.indices(shape)[1] >= 12, np.random.default_rng(4))
    assert_array_equal(shuffle[:, :12], identity[:, :12])
    assert_array_equal(np.sort(shuffle, axis=1), identity)
    assert np.mean(shuffle[:, 12:] == identity[:, 12:]) < 2 / 28
