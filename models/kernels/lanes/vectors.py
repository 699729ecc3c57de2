"""The Numba type of a vector of lanes, and conversions to it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model
from numpy.typing import NDArray

# Two AVX2 registers, or one of AVX-512. With fewer lanes, the latency of a trial's dependency
# chain dominates; with more, registers spill.
WIDTH = 16

# For annotations. Outside compiled code, NumPy arrays and records represent these types.
type Lanes = NDArray[Any]
type Mask = NDArray[Any]
type Rows = NDArray[Any]
type Fields = Any


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        """Accept scalars, so that a sum may be initialised as `0.0` and unified with lanes."""
        is_number = isinstance(other, types.Number) and isinstance(self.dtype, types.Float)
        return Conversion.safe if is_number else None


MASK = LanesType(types.boolean)


def build_vector_type(element: Any) -> Any:
    return ir.VectorType(element, WIDTH)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = ir.DoubleType() if lanes.dtype == types.float64 else ir.FloatType()
        super().__init__(manager, lanes, build_vector_type(element))


def get_bit_width(vector: Any) -> int:
    return 32 if vector.type.element == ir.FloatType() else 64


def emit_intrinsic(name: str, builder: Any, *vectors: Any) -> Any:
    signature = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    full_name = f"llvm.{name}.v{WIDTH}f{get_bit_width(vectors[0])}"
    return builder.call(get_or_insert_function(builder.module, signature, full_name), vectors)


def emit_fence(builder: Any, vector: Any) -> Any:
    """Emit `vector` behind an optimisation barrier, which costs no instruction."""
    return emit_intrinsic("arithmetic.fence", builder, vector)


# A mask has 32 equal bits per lane, as SIMD comparisons produce it. Without the fence in `to_mask`,
# LLVM packs masks into bytes and back, which costs more than the arithmetic.
MASK_BITS = build_vector_type(ir.IntType(32))


def to_mask(builder: Any, booleans: Any) -> Any:
    return emit_fence(
        builder,
        builder.bitcast(builder.sext(booleans, MASK_BITS), build_vector_type(ir.FloatType())),
    )


def to_booleans(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", builder.bitcast(mask, MASK_BITS), MASK_BITS(None))


def get_common_type(*operands: Any) -> LanesType | None:
    """Return the widest float lanes type in `operands`, or None unless all are numeric."""
    lanes = [operand for operand in operands if isinstance(operand, LanesType)]
    if not lanes or MASK in lanes:
        return None
    if not all(isinstance(operand, LanesType | types.Number) for operand in operands):
        return None
    return max(lanes, key=lambda operand: int(operand.dtype.bitwidth))


def emit_conversion(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Emit `value`, lanes or a scalar, as lanes of type `target`."""
    vector = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, LanesType):
        is_widening = source.dtype.bitwidth < target.dtype.bitwidth
        return builder.fpext(value, vector) if is_widening else builder.fptrunc(value, vector)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, build_vector_type(ir.IntType(32))(None))


lower_cast(types.Number, LanesType)(
    lambda context, builder, source, target, value: emit_conversion(
        context, builder, value, source, target
    )
)
