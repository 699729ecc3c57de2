"""Arithmetic on `WIDTH` SIMD lanes in scalar syntax, for use inside compiled functions.

A lane is one pair of a candidate and a replication or participant. Numba vectorises an ordinary
loop only when it can prove that safe, and silently runs several times slower when it cannot. A
`Lanes` value is an LLVM vector, so code written with it is always vectorised.

Lanes support `+ - * /`, `abs` and comparisons, with each other and with plain numbers. A comparison
gives a `Mask`, which supports `& | ~`. Lanes cannot branch: use `where` instead of `if`.
"""

from catfit.models.kernels.lanes.arithmetic import (
    clip,
    floor,
    max_abs,
    maximum,
    minimum,
    multiply_add,
    multiply_by_sign,
    only,
    reduce_all,
    reduce_max,
    sqrt,
    to_float64,
    where,
    zeros_like,
)
from catfit.models.kernels.lanes.exponentials import decay, exp, log, normal_cdf
from catfit.models.kernels.lanes.memory import (
    allocate_aligned,
    build_record_dtype,
    gather,
    of,
    scatter_add_pairs,
    view_constants,
    view_fields,
    view_rows,
)
from catfit.models.kernels.lanes.vectors import WIDTH, Fields, Lanes, Mask, Rows

__all__ = [
    "WIDTH",
    "Fields",
    "Lanes",
    "Mask",
    "Rows",
    "allocate_aligned",
    "build_record_dtype",
    "clip",
    "decay",
    "exp",
    "floor",
    "gather",
    "log",
    "max_abs",
    "maximum",
    "minimum",
    "multiply_add",
    "multiply_by_sign",
    "normal_cdf",
    "of",
    "only",
    "reduce_all",
    "reduce_max",
    "scatter_add_pairs",
    "sqrt",
    "to_float64",
    "view_constants",
    "view_fields",
    "view_rows",
    "where",
    "zeros_like",
]
