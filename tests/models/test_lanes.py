"""Compiled lane arithmetic against NumPy."""

from itertools import product

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from catfit.models.kernels.lanes import (
    WIDTH,
    allocate_aligned,
    build_record_dtype,
    clip,
    decay,
    exp,
    floor,
    log,
    max_abs,
    maximum,
    minimum,
    multiply_by_sign,
    normal_cdf,
    of,
    only,
    reduce_all,
    reduce_max,
    sqrt,
    view_fields,
    view_rows,
    where,
    zeros_like,
)

parametrize_precision = pytest.mark.parametrize("precision", [np.float32, np.float64])
# Not cached: the cache would miss a change in the lanes.
jit = numba.njit(error_model="numpy")


def build_operands(precision):
    """Return every pair of special values, then ordinary ones, as two (rows, WIDTH) arrays."""
    info = np.finfo(precision)
    special = [0, -0.0, 1, -1, 2, 0.5, -2.5, info.tiny, info.max, np.inf, -np.inf, np.nan]
    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=(200, 2)) * 10 ** rng.uniform(-3, 3, (200, 2))
    pairs = np.vstack([list(product(special, special)), ordinary]).astype(precision)
    return [np.resize(column, (len(pairs) // WIDTH + 1, WIDTH)) for column in pairs.T]


@jit
def evaluate_arithmetic(left, right, out):
    for row in range(len(left)):
        a, b = view_rows(left)[row], view_rows(right)[row]
        accumulated = a
        accumulated += b
        accumulated /= b
        accumulated -= a
        accumulated *= b
        operators = (a + b, a - b, a * b, a / b, -a, abs(a), accumulated)
        with_numbers = (a + 0.1, 0.1 - a, 3 * a, 1 / a, a / 3)
        functions = (
            sqrt(a),
            floor(a),
            multiply_by_sign(b, a),
            zeros_like(a),
            maximum(a, b),
            minimum(a, b),
        )
        choices = (clip(a, -1, 2), clip(a, -b, b), where(a < b, a, 7), where(a < b, 7, b))
        others = (only(a < b, a), max_abs(abs(b), a))
        for index, value in enumerate(operators + with_numbers + functions + choices + others):
            view_rows(out[index])[row] = value


@parametrize_precision
@np.errstate(all="ignore")
def test_arithmetic_equals_numpy(precision):
    a, b = build_operands(precision)
    # A bound that is NaN is ignored, but a value that is NaN propagates.
    low, high = np.where(np.isnan(b), -np.inf, b), np.where(np.isnan(b), np.inf, b)
    expected = [a + b, a - b, a * b, a / b, -a, abs(a), ((a + b) / b - a) * b]
    expected += [a + 0.1, 0.1 - a, 3 * a, 1 / a, a / 3]
    expected += [np.sqrt(a), np.floor(a), np.select([a > 0, a < 0], [b, -b]), np.zeros_like(a)]
    expected += [np.maximum(a, low), np.minimum(a, high), np.clip(a, -1, 2)]
    expected += [np.clip(a, -high, high), np.where(a < b, a, 7), np.where(a < b, 7, b)]
    expected += [np.where(a < b, a, 0), np.maximum(abs(a), abs(b))]
    out = np.full((len(expected), *a.shape), 99, precision)
    evaluate_arithmetic(a, b, out)
    for index, (actual, value) in enumerate(zip(out, expected, strict=True)):
        assert_array_equal(actual, value, err_msg=f"expression {index}")


@jit
def evaluate_comparisons(left, right, out):
    for row in range(len(left)):
        a, b = view_rows(left)[row], view_rows(right)[row]
        comparisons = (a < b, a <= b, a > b, a >= b, a == b, a != b, a == 1, 0.5 < a)  # noqa: SIM300
        logic = ((a < b) & (a > 0), (a < b) | (a > 0), ~(a < b))
        for index, value in enumerate(comparisons + logic):
            view_rows(out[index])[row] = value


@parametrize_precision
def test_comparisons_and_masks_equal_numpy(precision):
    a, b = build_operands(precision)
    expected = [a < b, a <= b, a > b, a >= b, a == b, a != b, a == 1, a > 0.5]
    expected += [(a < b) & (a > 0), (a < b) | (a > 0), ~(a < b)]
    out = np.zeros((len(expected), *a.shape), bool)
    evaluate_comparisons(a, b, out)
    assert_array_equal(out.view(np.uint8), expected)


@jit
def evaluate_exp(values, out):
    for row in range(len(values)):
        view_rows(out)[row] = exp(view_rows(values)[row])


def compute_lane_exp(values, precision):
    padded = np.resize(np.asarray(values, precision), (len(values) // WIDTH + 1, WIDTH))
    out = np.empty_like(padded)
    evaluate_exp(padded, out)
    return out.ravel()[: len(values)]


@parametrize_precision
def test_exp_is_as_accurate_as_its_argument(precision):
    """Rounding x gives a relative error of |x| eps / 2. The extreme exponents are excluded."""
    info = np.finfo(precision)
    full_range = np.linspace(np.log(info.tiny) + 1, np.log(info.max) - 1, 50_000)
    x = np.concatenate([full_range, np.linspace(-2, 2, 50_000)]).astype(precision)
    error = np.abs(compute_lane_exp(x, precision) / np.exp(x.astype(np.longdouble)) - 1)
    assert np.all(error <= info.eps * (3 + np.abs(x) / 2))


@parametrize_precision
def test_exp_saturates_and_keeps_nan(precision):
    x = [0, -0.0, np.nan, np.inf, 800, 1e30, -np.inf, -800, -1e30]
    assert_array_equal(
        compute_lane_exp(x, precision), [1, 1, np.nan, np.inf, np.inf, np.inf, 0, 0, 0]
    )


@parametrize_precision
def test_exp_is_monotonic_across_underflow_and_overflow(precision):
    info = np.finfo(precision)
    for edge in np.log([info.tiny, info.max]):
        y = compute_lane_exp(edge + np.linspace(-3, 3, 601), precision)
        assert y[0] >= 0
        assert np.all(y[1:] >= y[:-1])


@parametrize_precision
def test_decay_is_exp_down_to_its_lower_bound(precision):
    @jit
    def apply_decay(values):
        for row in range(len(values)):
            view_rows(values)[row] = decay(view_rows(values)[row])

    x = np.append(np.linspace(0, 60, 1000 * WIDTH - 2), [np.inf, np.nan]).astype(precision)
    actual = x.reshape(-1, WIDTH).copy()
    apply_decay(actual)
    assert_allclose(actual.ravel(), np.exp(-np.minimum(x, 50)), rtol=30 * np.finfo(precision).eps)


@jit
def evaluate_log_and_cdf(values, out):
    for row in range(len(values)):
        view_rows(out[0])[row], view_rows(out[1])[row] = (
            log(view_rows(values)[row]),
            normal_cdf(view_rows(values)[row]),
        )


def compute_lane_log_and_cdf(values):
    padded = np.resize(values, (len(values) // WIDTH + 1, WIDTH))
    out = np.empty((2, *padded.shape), padded.dtype)
    evaluate_log_and_cdf(padded, out)
    return out.reshape(2, -1)[:, : len(values)]


@parametrize_precision
def test_log_is_accurate_over_the_whole_range_and_near_one(precision):
    info = np.finfo(precision)
    full_range = np.geomspace(float(info.tiny), float(info.max) / 2, 20_000)
    near_one = [np.linspace(0.5, 2, 20_000), 1 + np.arange(-50, 50) * info.eps]
    x = np.concatenate([full_range, *near_one]).astype(precision)
    assert_allclose(
        compute_lane_log_and_cdf(x)[0], np.log(x.astype(np.longdouble)), rtol=3 * info.eps
    )


@parametrize_precision
def test_log_handles_special_values(precision):
    tiny = np.finfo(precision).tiny
    x = np.array([1, 0, -0.0, np.inf, -1, -np.inf, np.nan, tiny / 4, tiny], precision)
    actual = compute_lane_log_and_cdf(x)[0]
    assert_array_equal(actual[:7], [0, -np.inf, -np.inf, np.inf, np.nan, np.nan, np.nan])
    assert actual[7] == actual[8]


@parametrize_precision
def test_normal_cdf_is_accurate_in_the_lower_tail(precision):
    x = np.append(np.linspace(-12, 8, 2001), [-np.inf, np.inf, np.nan]).astype(precision)
    expected = special.ndtr(x.astype(float))
    assert_allclose(compute_lane_log_and_cdf(x)[1], expected, rtol=200 * np.finfo(precision).eps)


def test_of_reads_a_shared_value_or_the_category_of_each_lane():
    @jit
    def read_parameters(records, out):
        p = view_fields(records[0])
        actual = of(p.shared, 2), of(p.shared, p.k), of(p.by_category, 2), of(p.by_category, p.k)
        for row, value in enumerate(actual):
            view_rows(out)[row] = value

    memory, out = np.random.default_rng(3).random((6, WIDTH)), np.zeros((4, WIDTH))
    memory[0] = k = np.arange(WIDTH) % 4
    read_parameters(
        memory.reshape(-1).view(
            build_record_dtype({"k": None, "shared": None, "by_category": 4}, float)
        ),
        out,
    )
    assert_array_equal(out, [memory[1], memory[1], memory[4], memory[2 + k, np.arange(WIDTH)]])


def test_reduce_all_reads_every_lane():
    reduce_row = jit(lambda masks, row: reduce_all(view_rows(masks)[row]))
    masks = ~np.eye(WIDTH + 1, WIDTH, dtype=bool)
    assert [reduce_row(masks, row) for row in range(WIDTH + 1)] == [False] * WIDTH + [True]


@parametrize_precision
def test_reduce_max_reads_every_lane(precision):
    reduce_row = jit(lambda values, row: reduce_max(view_rows(values)[row]))
    values = np.diag(np.arange(WIDTH, dtype=precision)) - 1
    assert [reduce_row(values, row) for row in range(WIDTH)] == list(range(-1, WIDTH - 1))


def test_mixed_precisions_promote_to_the_wider_and_bytes_are_unsigned():
    @jit
    def add_rows(single, double, small, wide, narrow):
        total = view_rows(single)[0] + view_rows(double)[0] + view_rows(small)[0]
        view_rows(wide)[0] = view_rows(narrow)[0] = total

    double = np.random.default_rng(1).random(WIDTH)
    single, small = double[::-1].astype(np.float32), np.linspace(0, 255, WIDTH).astype(np.uint8)
    wide, narrow = np.zeros(WIDTH), np.zeros(WIDTH, np.float32)
    add_rows(single, double, small, wide, narrow)
    assert_array_equal(wide, single + double + small)
    assert_array_equal(narrow, wide.astype(np.float32))


@parametrize_precision
def test_fields_read_and_write_only_their_memory(precision):
    @jit
    def update_fields(records):
        state = view_fields(records[1])
        total = 0.0
        for k in range(3):
            total += state.table[k]
        state.total = total
        state.table[1] += state.step
        state.step = 2

    dtype = build_record_dtype({"step": None, "table": 3, "total": None}, precision)
    memory = np.random.default_rng(2).random((3, 5, WIDTH)).astype(precision)
    expected = memory.copy()
    step, table = memory[1, 0], memory[1, 1:4]
    expected[1, 0], expected[1, 2], expected[1, 4] = 2, table[1] + step, table.sum(axis=0)
    update_fields(memory.reshape(-1).view(dtype))
    assert_allclose(memory, expected, rtol=np.finfo(precision).eps)


def test_allocated_arrays_start_on_a_cache_line():
    for array in [allocate_aligned((size, 3), np.float32) for size in range(1, 20)]:
        assert array.ctypes.data % 64 == 0
        assert not array.any()
