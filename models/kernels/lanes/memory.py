"""Lanes in memory: the rows of an array, and the named fields of a record.

Both views are raw pointers in compiled code. They hold no reference to their array, so create them
only from arguments of the compiled function. Only a field's rows are bounds-checked.
"""

import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import if_unlikely
from numba.core.typing import signature as make_signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike, NDArray

from catfit.errors import InputError
from catfit.models.kernels.lanes.vectors import (
    MASK,
    MASK_BITS,
    WIDTH,
    Fields,
    Lanes,
    LanesType,
    Rows,
    build_vector_type,
    emit_conversion,
    emit_fence,
    get_common_type,
    to_booleans,
    to_mask,
)

_BYTE_POINTER = ir.IntType(8).as_pointer()


def build_record_dtype(row_counts: Mapping[str, int | None], precision: DTypeLike) -> np.dtype[Any]:
    """Return a record type in which each name has that many rows of lanes, or one for None."""
    shapes = {
        name: (WIDTH,) if size is None else (size, WIDTH) for name, size in row_counts.items()
    }
    return np.dtype((np.record, [(name, precision, shape) for name, shape in shapes.items()]))


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros aligned to a cache line, since a vector load across two lines is slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    padding = -memory.ctypes.data % 64
    return memory[padding : padding + size].view(dtype).reshape(shape)


def view_rows(array: NDArray[Any]) -> Rows:
    """View a C-contiguous `array` of shape (..., WIDTH) as rows of lanes.

    The leading axes are flattened. Booleans are read as masks, and uint8 as read-only float32.
    """
    return array


def view_fields(record: Any) -> Fields:
    """View a `record` of a `build_record_dtype` type, with its fields as lanes or rows.

    These rows can also be indexed by lanes of integers, which selects a row for each lane.
    """
    return record


def view_constants(record: Any) -> Fields:
    """Return a read-only `view_fields`. An assignment raises `InputError` at compile time.

    A modified parameter would persist into the next replication or participant.
    """
    return record


def of(parameter: Lanes | Rows, category: int | Lanes) -> Lanes:
    """Return the value of `parameter` for `category`, whether it is a scalar or a vector."""
    return parameter if parameter.ndim == 1 else np.choose(np.int_(category), parameter)


def gather(table: NDArray[np.float64], index: Lanes) -> Lanes:
    """Return `table[index]` in the precision of `index`, or `table[0]` if out of bounds."""
    return table.take(np.where((index >= 0) & (index < len(table)), index, 0).astype(int))


def scatter_add_pairs(table: Rows, row: Lanes, value: Lanes) -> None:
    """Add (1, `value`) to each lane's pair in its `row` of float64 rows, read as (-1, WIDTH, 2).

    AVX2 has no scatter instruction, so one store for each pair halves the cost.
    """
    table.reshape(-1, WIDTH, 2)[row.astype(int), np.arange(WIDTH)] += np.c_[np.ones(WIDTH), value]


class _RowsType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, length: int | None = None, writable: bool = True) -> None:
        self.dtype, self.length, self.writable = dtype, length, writable
        self.lanes = LanesType(types.float32 if dtype == types.uint8 else dtype)
        super().__init__(f"Rows({dtype}, {length}, {writable})")


class _FieldsType(types.Type):  # type: ignore[misc]
    def __init__(self, record: Any, writable: bool = True) -> None:
        self.record, self.writable = record, writable
        super().__init__(f"Fields({record}, {writable})")


register_model(_RowsType)(models.OpaqueModel)
register_model(_FieldsType)(models.OpaqueModel)


def _require_writable(target: _RowsType | _FieldsType) -> None:
    if not target.writable:
        raise InputError("the model assigns to a parameter or stimulus; only its state is writable")


def _emit_row_pointer(context: Any, builder: Any, start: Any, dtype: Any, index: Any) -> Any:
    vector = build_vector_type(context.get_data_type(dtype))
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [index], inbounds=True)


def _emit_checked_pointer(
    context: Any, builder: Any, source: _RowsType, start: Any, index: Any
) -> Any:
    """Emit a bounds-checked row pointer. LLVM removes the check from loops of constant range."""
    if source.length:
        with if_unlikely(builder, builder.icmp_unsigned(">=", index, index.type(source.length))):
            message = f"the model uses a row outside 0 to {source.length - 1}, the declared range"
            context.call_conv.return_user_exc(builder, InputError, (message,))
    return _emit_row_pointer(context, builder, start, source.dtype, index)


@type_callable(view_rows)
def _type_rows(context: Any) -> Any:
    def infer_type(array: Any) -> Any:
        contiguous = isinstance(array, types.Array) and array.layout == "C"
        return _RowsType(array.dtype) if contiguous else None

    return infer_type


@lower_builtin(view_rows, types.Array)
def _lower_rows(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(array.data, _BYTE_POINTER)


@type_callable(operator.getitem)
def _type_read(context: Any) -> Any:
    def infer_type(source: Any, index: Any) -> Any:
        if isinstance(source, _RowsType) and isinstance(index, types.Integer):
            return make_signature(source.lanes, source, types.intp)
        return source.lanes if _is_lane_index(source, index) else None

    return infer_type


@lower_builtin(operator.getitem, _RowsType, types.Integer)
def _lower_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source = signature.args[0]
    row = builder.load(_emit_checked_pointer(context, builder, source, *values), align=1)
    if source.lanes == MASK:
        ones = builder.neg(builder.zext(row, MASK_BITS))
        return emit_fence(builder, builder.bitcast(ones, context.get_value_type(MASK)))
    if source.dtype == types.uint8:
        return emit_fence(builder, builder.uitofp(row, context.get_value_type(source.lanes)))
    return row


@type_callable(operator.setitem)
def _type_write(context: Any) -> Any:
    def infer_type(target: Any, index: Any, value: Any) -> Any:
        if _is_lane_index(target, index) and get_common_type(target.lanes, value):
            return types.none
        if not isinstance(target, _RowsType) or not isinstance(index, types.Integer):
            return None
        is_number = isinstance(target.dtype, types.Float) and get_common_type(target.lanes, value)
        if is_number or target.lanes == value == MASK:
            return make_signature(types.none, target, types.intp, value)
        return None

    return infer_type


@lower_builtin(operator.setitem, _RowsType, types.Integer, types.Any)
def _lower_write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target, _, source = signature.args
    _require_writable(target)
    row = emit_conversion(context, builder, values[2], source, target.lanes)
    if source == MASK:
        row = builder.zext(to_booleans(builder, row), build_vector_type(ir.IntType(8)))
    builder.store(row, _emit_checked_pointer(context, builder, target, *values[:2]), align=1)
    return context.get_dummy_value()


def _is_lane_index(source: Any, index: Any) -> bool:
    return isinstance(source, _RowsType) and bool(source.length) and bool(get_common_type(index))


def _iter_rows(context: Any, builder: Any, source: Any, start: Any, index: Any) -> Iterator[Any]:
    """Yield each row's pointer, and the mask of the lanes whose `index` selects it."""
    for row in range(source.length):
        pointer = _emit_row_pointer(context, builder, start, source.dtype, ir.IntType(64)(row))
        selected = to_mask(builder, builder.fcmp_ordered("==", index, index.type([row] * WIDTH)))
        yield pointer, to_booleans(builder, selected)


@lower_builtin(operator.getitem, _RowsType, LanesType)
def _lower_read_by_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (pointer, _), *remaining_rows = _iter_rows(context, builder, signature.args[0], *values)
    gathered = builder.load(pointer, align=1)
    for pointer, selected in remaining_rows:
        gathered = builder.select(selected, builder.load(pointer, align=1), gathered)
    return gathered


@lower_builtin(operator.setitem, _RowsType, LanesType, types.Any)
def _lower_write_by_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target, _, source = signature.args
    _require_writable(target)
    new_value = emit_conversion(context, builder, values[2], source, target.lanes)
    for pointer, selected in _iter_rows(context, builder, target, *values[:2]):
        # Without the fence LLVM emits a masked store, which is very slow on some processors.
        builder.store(
            emit_fence(
                builder, builder.select(selected, new_value, builder.load(pointer, align=1))
            ),
            pointer,
            align=1,
        )
    return context.get_dummy_value()


@overload(of, jit_options={"forceinline": True}, strict=False)
def _overload_of(parameter: Any, category: Any) -> Any:
    if isinstance(parameter, _RowsType):
        return lambda parameter, category: parameter[category]
    return lambda parameter, category: parameter


@type_callable(gather)
def _type_table_gather(context: Any) -> Any:
    return lambda table, index: index


@lower_builtin(gather, types.Array, LanesType)
def _lower_table_gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table, lanes = (
        context.make_array(signature.args[0])(context, builder, values[0]),
        signature.args[1],
    )
    index, zero = values[1], values[1].type([0] * WIDTH)
    length = emit_conversion(context, builder, table.nitems, types.intp, lanes)
    in_bounds = builder.and_(
        builder.fcmp_ordered(">=", index, zero), builder.fcmp_ordered("<", index, length)
    )
    indices = builder.fptosi(builder.select(in_bounds, index, zero), MASK_BITS)
    entries = build_vector_type(ir.DoubleType())(ir.Undefined)
    for lane in map(ir.IntType(32), range(WIDTH)):
        entry = builder.load(builder.gep(table.data, [builder.extract_element(indices, lane)]))
        entries = builder.insert_element(entries, entry, lane)
    return emit_conversion(context, builder, entries, LanesType(types.float64), lanes)


@type_callable(scatter_add_pairs)
def _type_scatter_add_pairs(context: Any) -> Any:
    return lambda table, row, value: types.none if table == _RowsType(types.float64) else None


@lower_builtin(scatter_add_pairs, _RowsType, LanesType, LanesType)
def _lower_scatter_add_pairs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table, row, value = values
    integer, pair = ir.IntType(32), ir.VectorType(ir.DoubleType(), 2)
    offsets = builder.mul(builder.fptosi(row, MASK_BITS), MASK_BITS([16 * WIDTH] * WIDTH))
    value = emit_conversion(context, builder, value, signature.args[2], LanesType(types.float64))
    for lane in range(WIDTH):
        offset = builder.zext(builder.extract_element(offsets, integer(lane)), ir.IntType(64))
        start = builder.gep(table, [integer(16 * lane)])
        pointer = builder.bitcast(builder.gep(start, [offset]), pair.as_pointer())
        increment = builder.insert_element(
            pair([1, 1]), builder.extract_element(value, integer(lane)), integer(1)
        )
        builder.store(builder.fadd(builder.load(pointer, align=8), increment), pointer, align=8)
    return context.get_dummy_value()


@type_callable(view_fields)
def _type_fields(context: Any) -> Any:
    return lambda record: _FieldsType(record) if isinstance(record, types.Record) else None


@type_callable(view_constants)
def _type_constants(context: Any) -> Any:
    return lambda record: _FieldsType(record, writable=False)


@lower_builtin(view_constants, types.Record)
@lower_builtin(view_fields, types.Record)
def _lower_fields(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], _BYTE_POINTER)


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _FieldsType

    def generic_resolve(self, owner: _FieldsType, name: str) -> Any:
        if name not in owner.record.fields:
            return None
        field = owner.record.typeof(name)
        if field.ndim == 1:
            return LanesType(field.dtype)
        return _RowsType(field.dtype, field.shape[0], owner.writable)


def _emit_field_pointer(builder: Any, owner: _FieldsType, start: Any, name: str) -> Any:
    return builder.gep(start, [ir.IntType(64)(owner.record.offset(name))], inbounds=True)


@lower_getattr_generic(_FieldsType)
def _lower_field(context: Any, builder: Any, owner: _FieldsType, start: Any, name: str) -> Any:
    field, pointer = owner.record.typeof(name), _emit_field_pointer(builder, owner, start, name)
    if field.ndim > 1:
        return pointer
    vector = context.get_value_type(LanesType(field.dtype))
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


@lower_setattr_generic(_FieldsType)
def _lower_set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    owner, source = signature.args
    _require_writable(owner)
    lanes = emit_conversion(
        context, builder, values[1], source, LanesType(owner.record.typeof(name).dtype)
    )
    pointer = _emit_field_pointer(builder, owner, values[0], name)
    builder.store(lanes, builder.bitcast(pointer, lanes.type.as_pointer()), align=1)
