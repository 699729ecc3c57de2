"""Operators and functions on lanes. The Python bodies are their NumPy equivalents."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, type_callable

from catfit.models.kernels.lanes.vectors import (
    MASK,
    MASK_BITS,
    WIDTH,
    Lanes,
    LanesType,
    Mask,
    build_vector_type,
    emit_conversion,
    emit_intrinsic,
    get_bit_width,
    get_common_type,
    to_booleans,
    to_mask,
)

# Only fused multiply-add is allowed, so NaN and infinity propagate.
_FAST_MATH_FLAGS = ("contract",)


def where(condition: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    """Select by lane. At least one of `chosen` and `otherwise` must be lanes, for the precision."""
    return np.where(condition, chosen, otherwise)


def only(condition: Mask, value: Lanes) -> Lanes:
    """Return `where(condition, value, 0)`, in fewer instructions."""
    return np.where(condition, value, 0)


def maximum(value: Lanes | float, low: Lanes | float) -> Lanes:
    """Return the larger of `value` and `low`. A NaN `value` propagates."""
    return np.where(np.greater(low, value), low, value)


def minimum(value: Lanes | float, high: Lanes | float) -> Lanes:
    """Return the smaller of `value` and `high`. A NaN `value` propagates."""
    return np.where(np.less(high, value), high, value)


def clip(value: Lanes, low: Lanes | float, high: Lanes | float) -> Lanes:
    return minimum(maximum(value, low), high)


def multiply_add(left: Lanes, right: Lanes | float, addend: Lanes) -> Lanes:
    """Return `left * right + addend`. In a sum of two products, this fixes which one is fused."""
    return np.asarray(left * right + addend)


def multiply_by_sign(value: Lanes, direction: Lanes) -> Lanes:
    """Return `value` times the sign of `direction`, or 0 where `direction` is 0 or NaN."""
    return np.where(direction > 0, value, np.where(direction < 0, -value, 0))


def max_abs(magnitude: Lanes, value: Lanes) -> Lanes:
    """Return the larger of a non-negative `magnitude` and abs(`value`). NaN propagates."""
    return np.asarray(np.maximum(magnitude, np.abs(value)))


def floor(value: Lanes) -> Lanes:
    return np.asarray(np.floor(value))


def sqrt(value: Lanes) -> Lanes:
    return np.asarray(np.sqrt(value))


def zeros_like(value: Lanes) -> Lanes:
    return np.zeros_like(value)


def to_float64(value: Lanes) -> Lanes:
    """Convert `value` to float64, which promotes any arithmetic with it."""
    return np.asarray(value, np.float64)


def reduce_all(condition: Mask) -> bool:
    """Return whether `condition` holds in every lane."""
    return bool(np.all(condition))


def reduce_max(value: Lanes) -> float:
    """Return the largest `value` of any lane, ignoring NaN."""
    return float(np.nanmax(value))


def register_function(function: Any, arity: int, infer_type: Callable[..., Any], emit: Any) -> None:
    """Register `function` with Numba. `emit(builder, *vectors)` gets operands of one precision."""
    typers = {
        1: lambda a: infer_type(a),
        2: lambda a, b: infer_type(a, b),
        3: lambda a, b, c: infer_type(a, b, c),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common_type = get_common_type(
            *(operand_type for operand_type in signature.args if operand_type != MASK)
        )
        vectors = [
            value
            if common_type is None or operand_type == MASK
            else emit_conversion(context, builder, value, operand_type, common_type)
            for value, operand_type in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    lower_builtin(function, LanesType, *[types.Any] * (arity - 1))(lower_call)
    if arity == 2:
        lower_builtin(function, types.Number, LanesType)(lower_call)


def _infer_comparison_type(*operands: Any) -> LanesType | None:
    return MASK if get_common_type(*operands) else None


def _infer_logic_type(*operands: Any) -> LanesType | None:
    return MASK if all(operand == MASK for operand in operands) else None


def build_constant(vector: Any, number: float) -> Any:
    return vector([number] * WIDTH)


def _emit_arithmetic(instruction: str, builder: Any, left: Any, right: Any) -> Any:
    return getattr(builder, instruction)(left, right, flags=_FAST_MATH_FLAGS)


def _emit_comparison(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    return to_mask(builder, compare(symbol, left, right))


def _emit_logic(instruction: str, builder: Any, *masks: Any) -> Any:
    combined = getattr(builder, instruction)(*(builder.bitcast(mask, MASK_BITS) for mask in masks))
    return builder.bitcast(combined, masks[0].type)


def _emit_where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(to_booleans(builder, mask), chosen, otherwise)


def _emit_only(builder: Any, mask: Any, value: Any) -> Any:
    if get_bit_width(value) == 32:
        return _emit_logic("and_", builder, mask, value)
    return _emit_where(builder, mask, value, value.type(None))


def emit_bound(symbol: str, builder: Any, value: Any, limit: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, limit, value), limit, value)


def _emit_clip(builder: Any, value: Any, low: Any, high: Any) -> Any:
    return emit_bound("<", builder, emit_bound(">", builder, value, low), high)


def bitcast_to_integers(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, build_vector_type(ir.IntType(get_bit_width(value))))


# The next two functions use integer instructions, which leaves the floating-point units free.


def _emit_multiply_by_sign(builder: Any, value: Any, direction: Any) -> Any:
    sign_bit = bitcast_to_integers(builder, build_constant(value.type, -0.0))
    signs = builder.and_(bitcast_to_integers(builder, direction), sign_bit)
    signed = builder.bitcast(builder.xor(bitcast_to_integers(builder, value), signs), value.type)
    nonzero = builder.fcmp_ordered("!=", direction, direction.type(None))
    return builder.select(nonzero, signed, value.type(None))


def _emit_max_abs(builder: Any, magnitude: Any, value: Any) -> Any:
    magnitude_bits = bitcast_to_integers(builder, magnitude)
    value_bits = bitcast_to_integers(builder, emit_intrinsic("fabs", builder, value))
    return builder.bitcast(
        builder.select(
            builder.icmp_signed(">", value_bits, magnitude_bits), value_bits, magnitude_bits
        ),
        magnitude.type,
    )


def _emit_to_float64(builder: Any, value: Any) -> Any:
    return (
        value
        if get_bit_width(value) == 64
        else builder.fpext(value, build_vector_type(ir.DoubleType()))
    )


def _emit_reduce_all(builder: Any, mask: Any) -> Any:
    packed_type = ir.IntType(WIDTH)
    return builder.icmp_signed(
        "==", builder.bitcast(to_booleans(builder, mask), packed_type), packed_type(-1)
    )


def _emit_reduce_max(builder: Any, value: Any) -> Any:
    signature = ir.FunctionType(value.type.element, [value.type])
    name = f"llvm.vector.reduce.fmax.v{WIDTH}f{get_bit_width(value)}"
    return builder.call(get_or_insert_function(builder.module, signature, name), [value])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        register_function(
            getattr(operator, _prefix + _name),
            2,
            get_common_type,
            partial(_emit_arithmetic, _instruction),
        )
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    register_function(
        getattr(operator, _name), 2, _infer_comparison_type, partial(_emit_comparison, _symbol)
    )
register_function(operator.and_, 2, _infer_logic_type, partial(_emit_logic, "and_"))
register_function(operator.or_, 2, _infer_logic_type, partial(_emit_logic, "or_"))
register_function(operator.invert, 1, _infer_logic_type, partial(_emit_logic, "not_"))
register_function(operator.neg, 1, get_common_type, ir.IRBuilder.fneg)
register_function(abs, 1, get_common_type, partial(emit_intrinsic, "fabs"))
register_function(sqrt, 1, get_common_type, partial(emit_intrinsic, "sqrt"))
register_function(floor, 1, get_common_type, partial(emit_intrinsic, "floor"))
register_function(multiply_add, 3, get_common_type, partial(emit_intrinsic, "fmuladd"))
register_function(multiply_by_sign, 2, get_common_type, _emit_multiply_by_sign)
register_function(max_abs, 2, get_common_type, _emit_max_abs)
register_function(zeros_like, 1, get_common_type, lambda builder, value: value.type(None))
register_function(
    to_float64, 1, lambda value: get_common_type(value, LanesType(types.float64)), _emit_to_float64
)
register_function(maximum, 2, get_common_type, partial(emit_bound, ">"))
register_function(minimum, 2, get_common_type, partial(emit_bound, "<"))
register_function(clip, 3, get_common_type, _emit_clip)
register_function(
    where,
    3,
    lambda mask, *branches: get_common_type(*branches) if mask == MASK else None,
    _emit_where,
)
register_function(
    only, 2, lambda mask, value: get_common_type(value) if mask == MASK else None, _emit_only
)
register_function(
    reduce_all, 1, lambda mask: types.boolean if mask == MASK else None, _emit_reduce_all
)
register_function(
    reduce_max, 1, lambda value: get_common_type(value) and value.dtype, _emit_reduce_max
)
