"""Numba compilation, with a disk cache whose key covers all inlined code."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast
from weakref import WeakSet

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.extending import register_jitable

_inlined_functions: WeakSet[Callable[..., Any]] = WeakSet()


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark `function` for inlining into compiled code. It stays callable from Python."""
    _inlined_functions.add(function)
    return cast(Function, register_jitable(forceinline=True, error_model="numpy")(function))


def is_inlined(function: Callable[..., Any]) -> bool:
    """Return whether `inlined` has marked `function`. A copy of it is not marked."""
    return function in _inlined_functions


def compile_cached[Function: Callable[..., Any]](
    function: Function, variant: str = "", callees: Iterable[Any] = ()
) -> Function:
    """Return `function`, compiled on its first call and cached on disk.

    Numba invalidates its cache only when the function's file changes, and two processes that add
    different signatures to one cache index can overwrite each other's code. Each `variant`
    therefore gets a separate index. Its name hashes the CPU features, the source of
    `catfit.models`, and the code, closures and globals of `callees`.
    """
    digest = hashlib.sha256(_compute_package_digest() + variant.encode())
    for part in _iter_fingerprints(tuple(callees), (), set()):
        digest.update(part)
    original = cast(FunctionType, function)
    renamed = FunctionType(original.__code__, original.__globals__, closure=original.__closure__)
    renamed.__qualname__ = f"{original.__name__}_{digest.hexdigest()[:16]}"
    return cast(Function, numba.njit(renamed, cache=True, nogil=True, error_model="numpy"))


def _iter_fingerprints(value: Any, names: tuple[str, ...], visited: set[Any]) -> Iterator[bytes]:
    """Yield the bytes of what Numba freezes into `value`: code, closures and referenced globals."""
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType) and value not in visited:
        visited.add(value)
        names = _collect_names(value.__code__)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        global_values = [value.__globals__.get(name) for name in names]
        yield from _iter_fingerprints(
            (value.__code__, value.__defaults__, *cells, *global_values), names, visited
        )
    elif isinstance(value, ModuleType) and value is not np and (value, names) not in visited:
        visited.add((value, names))
        yield from _iter_fingerprints(
            tuple(vars(value).get(name) for name in names), names, visited
        )
    elif isinstance(value, CodeType):
        yield from _iter_fingerprints(
            (value.co_code, value.co_names, value.co_consts), names, visited
        )
    elif isinstance(value, tuple):
        for item in value:
            yield from _iter_fingerprints(item, names, visited)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}".encode() + value.tobytes()
    elif isinstance(value, Number | str | bytes | np.generic | Enum):
        yield f"{value!r},".encode()


def _collect_names(code: CodeType) -> tuple[str, ...]:
    nested_code = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sum(map(_collect_names, nested_code), code.co_names)


@cache
def _compute_package_digest() -> bytes:
    digest = hashlib.sha256(get_host_cpu_features().flatten().encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()
