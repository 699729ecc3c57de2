"""Exponential, logarithm and normal CDF on lanes. The C library's versions are not vectorised."""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numpy.polynomial import chebyshev

from catfit.models.kernels.lanes.arithmetic import (
    bitcast_to_integers,
    build_constant,
    emit_bound,
    register_function,
)
from catfit.models.kernels.lanes.vectors import (
    MASK_BITS,
    WIDTH,
    Lanes,
    emit_intrinsic,
    get_bit_width,
    get_common_type,
)

_MAX_DECAY_EXPONENT = 50


def exp(value: Lanes) -> Lanes:
    return np.asarray(np.exp(value))


def decay(value: Lanes) -> Lanes:
    """Return exp(-`value`) for a non-negative `value`, with a floor of exp(-50).

    This is faster than `exp`, and the floor keeps later products from becoming slow denormals.
    """
    return np.asarray(np.exp(-np.minimum(value, _MAX_DECAY_EXPONENT)))


def log(value: Lanes) -> Lanes:
    """Return the natural logarithm. A denormal `value` is treated as the smallest normal number."""
    return np.asarray(np.log(value))


def normal_cdf(value: Lanes) -> Lanes:
    """Return the standard normal CDF. It calls `erfc` for each lane, and is therefore slow."""
    return np.asarray(np.vectorize(math.erfc)(-value / math.sqrt(2)) / 2)


def _emit_exp_factors(builder: Any, value: Any, sign: int, bias: int) -> tuple[Any, Any]:
    """Factor exp(sign * value) as f * 2**n. Return f, and n + bias in the exponent field."""
    fraction_bits, degree = (23, 5) if get_bit_width(value) == 32 else (52, 11)
    constant = partial(build_constant, value.type)
    multiply_add = partial(emit_intrinsic, "fmuladd", builder)
    # Adding this rounds to an integer, and leaves n + bias in the lowest bits.
    rounding_offset = constant(1.5 * 2**fraction_bits + bias)
    rounded = multiply_add(value, constant(sign / math.log(2)), rounding_offset)
    remainder = multiply_add(
        builder.fsub(rounded, rounding_offset), constant(-sign * math.log(2)), value
    )
    *lower_coefficients, leading_coefficient = _compute_exp_coefficients(degree)
    series = constant(leading_coefficient * sign**degree)
    for power in reversed(range(degree)):
        series = multiply_add(series, remainder, constant(lower_coefficients[power] * sign**power))
    integers = bitcast_to_integers(builder, rounded)
    return series, builder.shl(integers, build_constant(integers.type, fraction_bits))


def _compute_exp_coefficients(degree: int) -> list[float]:
    """Return the Chebyshev-economised Taylor coefficients of exp(x) for |x| <= ln(2) / 2."""
    half_width = math.log(2) / 2
    taylor = [half_width**power / math.factorial(power) for power in range(degree + 4)]
    economised = chebyshev.cheb2poly(chebyshev.poly2cheb(taylor)[: degree + 1])
    # Exactly 1 at 0.
    return [1.0] + [float(economised[power]) / half_width**power for power in range(1, degree + 1)]


def _emit_exp(builder: Any, value: Any) -> Any:
    bias = 127 if get_bit_width(value) == 32 else 1023
    # At these limits the exponent field is all zeros or all ones: exactly 0 and infinity.
    low, high = (build_constant(value.type, n * math.log(2)) for n in (-bias, bias + 1))
    clipped = emit_bound("<", builder, emit_bound(">", builder, value, low), high)
    series, scale = _emit_exp_factors(builder, clipped, 1, bias)
    return builder.fmul(series, builder.bitcast(scale, value.type))


def _emit_decay(builder: Any, value: Any) -> Any:
    value = emit_bound("<", builder, value, build_constant(value.type, _MAX_DECAY_EXPONENT))
    series, scale = _emit_exp_factors(builder, value, -1, 0)
    return builder.bitcast(builder.add(bitcast_to_integers(builder, series), scale), value.type)


def _emit_log(builder: Any, value: Any) -> Any:
    """Factor value as f * 2**n with f near 1, and use log f = 2 atanh((f - 1) / (f + 1))."""
    precision = np.finfo(np.float32 if get_bit_width(value) == 32 else np.float64)
    constant = partial(build_constant, value.type)
    integers = bitcast_to_integers(
        builder, emit_bound(">", builder, value, constant(float(precision.tiny)))
    )
    shift = build_constant(integers.type, int(precision.nmant))
    n = builder.ashr(
        builder.sub(integers, bitcast_to_integers(builder, constant(0.70703125))), shift
    )
    f = builder.bitcast(builder.sub(integers, builder.shl(n, shift)), value.type)
    s = builder.fdiv(builder.fsub(f, constant(1.0)), builder.fadd(f, constant(1.0)))
    last_term = 4 if get_bit_width(value) == 32 else 10
    square, series = builder.fmul(s, s), constant(2 / (2 * last_term + 1))
    for term in reversed(range(last_term)):
        series = emit_intrinsic("fmuladd", builder, series, square, constant(2 / (2 * term + 1)))
    exponent = builder.sitofp(builder.trunc(n, MASK_BITS), value.type)
    result = emit_intrinsic(
        "fmuladd", builder, exponent, constant(math.log(2)), builder.fmul(series, s)
    )
    for edge, limit in ((0.0, -math.inf), (math.inf, math.inf)):
        at_edge = builder.fcmp_ordered("==", value, constant(edge))
        result = builder.select(at_edge, constant(limit), result)
    return builder.select(
        builder.fcmp_ordered(">=", value, constant(0.0)), result, constant(math.nan)
    )


def _emit_normal_cdf(builder: Any, value: Any) -> Any:
    element = value.type.element
    name = "erfcf" if get_bit_width(value) == 32 else "erfc"
    erfc = get_or_insert_function(builder.module, ir.FunctionType(element, [element]), name)
    result = builder.fmul(value, build_constant(value.type, -1 / math.sqrt(2)))
    for lane in map(ir.IntType(32), range(WIDTH)):
        tail = builder.call(erfc, [builder.extract_element(result, lane)])
        result = builder.insert_element(result, tail, lane)
    return builder.fmul(result, build_constant(value.type, 0.5))


register_function(exp, 1, get_common_type, _emit_exp)
register_function(decay, 1, get_common_type, _emit_decay)
register_function(log, 1, get_common_type, _emit_log)
register_function(normal_cdf, 1, get_common_type, _emit_normal_cdf)
