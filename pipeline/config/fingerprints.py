"""A hash of an object's behaviour, equal in every process that has the same definition.

The user's functions and classes are hashed by their bytecode and every value that they reference,
excluding file names and line numbers. A library is hashed by its name and version. A pickle is
unsuitable: it depends on those locations, on string interning and on the hash seed.
"""

import dis
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import _lru_cache_wrapper, cache, lru_cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from pickle import PicklingError
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
import numpy as np

from catfit.models.kernels.compilation import is_inlined

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)
_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
_UNHASHED_ATTRIBUTES = {"__annotate__", "__annotate_func__", "_abc_impl"}


def compute_fingerprint(value: Any) -> str:
    """Return the SHA-256 of `value`.

    Raises:
        PicklingError: A function imports one of the user's modules in its body.
        TypeError: `value` refers to something that cannot be pickled.
    """
    return _Hasher().compute_digest(value).hex()


def is_user_module(name: str | None) -> bool:
    """Return whether the module `name` is outside catfit, Python and the installed packages."""
    package = (name or "__main__").partition(".")[0]
    if package == "catfit" or package in sys.stdlib_module_names:
        return False
    spec = (
        vars(sys.modules[package]).get("__spec__") if package in sys.modules else find_spec(package)
    )
    if package == "__main__" or not spec:
        return True
    locations = spec.submodule_search_locations or [spec.origin or ""]
    return not any(_LIBRARY_DIRECTORIES.intersection(Path(path).parts) for path in locations)


def reduce_wrapper(value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """Return a reduction that rewraps a user's jitted or memoised function, or else None.

    Their default reductions refer to the live wrapper, whose results may predate an edit.
    """
    if numba.extending.is_jitted(value) and is_user_module(value.__module__):
        return _apply_jit, (value.py_func, dict(value.targetoptions))
    if isinstance(value, _lru_cache_wrapper) and is_user_module(value.__module__):
        return _apply_lru_cache, (value.__wrapped__, value.cache_parameters())
    return None


def _apply_jit(function: FunctionType, options: dict[str, Any]) -> Any:
    return numba.jit(function, **options)


def _apply_lru_cache(function: FunctionType, options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


class _Hasher:
    """Hashes a graph of objects, which may have cycles."""

    def __init__(self) -> None:
        # By id. Holding each object keeps its id from being reused.
        self._digests: dict[int, tuple[Any, bytes]] = {}

    def compute_digest(self, value: Any, depth: int = 0) -> bytes:
        if type(value) in _SCALAR_TYPES:
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self._digests:
            self._digests[id(value)] = value, hashlib.sha256(b"cycle %d" % depth).digest()
            parts = [self.compute_digest(part, depth + 1) for part in _list_parts(value)]
            content = b"".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
            digest = hashlib.sha256(type(value).__name__.encode() + content).digest()
            self._digests[id(value)] = value, digest
        return self._digests[id(value)][1]


def _list_parts(value: Any) -> list[Any]:
    """Return the values that determine the behaviour of `value`."""
    if type(value) in (tuple, list, set, frozenset):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    match value:
        # Every SciPy distribution holds NumPy's global generator, which each process reseeds.
        # A plug-in that draws from it fails `ModelCode.validate_determinism`.
        case np.random.RandomState() if value is vars(np.random.mtrand)["_rand"]:
            return []
        case set() | frozenset():
            return [type(value), ("attributes", vars(value)), *value]
        case CodeType():
            names = value.co_names, value.co_varnames, value.co_freevars
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
            return [
                value.co_code,
                value.co_consts,
                value.co_exceptiontable,
                value.co_flags,
                names,
                counts,
            ]
        case CellType():
            return [] if value == CellType() else [value.cell_contents]
        case ModuleType() if is_user_module(value.__name__):
            return _list_attributes(value)
        case ModuleType():
            return _identify_library_object(value.__name__, "")
        case type() if is_user_module(value.__module__):
            return [value.__name__, type(value), value.__bases__, *_list_attributes(value)]
        case type():
            return _identify_library_object(value.__module__, value.__qualname__)
        case FunctionType() if is_user_module(value.__module__) or not _is_importable(value):
            return _list_function_parts(value)
        case FunctionType():
            return _identify_library_object(value.__module__, value.__qualname__)
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduction = reduce_wrapper(value) or (reducer(value) if reducer else value.__reduce_ex__(4))
    if isinstance(reduction, str):
        return [getattr(value, "__module__", None), reduction]
    return [list(part) if isinstance(part, Iterator) else part for part in reduction]


def _list_function_parts(function: FunctionType) -> list[Any]:
    global_values = {}
    for instruction in _iter_instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            global_values[name] = function.__globals__[name]
        elif instruction.opname == "IMPORT_NAME" and _imports_user_module(function, name):
            raise PicklingError(
                f"{function.__name__} imports {name or '.'} in its body; import it outside the "
                "function, so that its code is sent too"
            )
    defaults = function.__defaults__, function.__kwdefaults__
    attributes = vars(function), is_inlined(function)
    return [function.__code__, function.__closure__, global_values, defaults, attributes]


def _imports_user_module(function: FunctionType, name: str) -> bool:
    return is_user_module(function.__module__) and is_user_module(name)


def _iter_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_instructions(constant)


def _list_attributes(owner: type | ModuleType) -> list[Any]:
    """Omit the special attributes that hold no code: they are locations, or are set lazily."""
    return [
        (name, value)
        for name, value in sorted(vars(owner).items())
        if name not in _UNHASHED_ATTRIBUTES
        and (not name.startswith("__") or not name.endswith("__") or callable(value))
    ]


def _is_importable(function: FunctionType) -> bool:
    owner: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        owner = getattr(owner, name, None)
    return owner is function


def _identify_library_object(module_name: str, name: str) -> list[Any]:
    return [module_name, name, _find_versions(module_name.partition(".")[0])]


@cache
def _find_versions(package: str) -> list[str]:
    """Return the versions of the distributions of `package`. A run records catfit's separately."""
    if package == "catfit" or package in sys.stdlib_module_names:
        return []
    try:
        return [metadata.version(package)]
    except metadata.PackageNotFoundError:  # the search by import name is slow
        return sorted(map(metadata.version, metadata.packages_distributions().get(package, ())))
