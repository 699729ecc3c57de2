"""An in-memory copy of a user's object, with all the user's code and values that it refers to.

The driver runs the copy, as workers do. Anything that the copy and its hash omit is therefore an
error in every process, and a cell that is run again cannot affect a command that has started.
"""

import io
import marshal
import pickle
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

import cloudpickle

from catfit.config.fingerprints import compute_fingerprint, is_user_module, reduce_wrapper
from catfit.errors import InputError
from catfit.models.kernels.compilation import inlined, is_inlined


@dataclass(frozen=True)
class Snapshot:
    """A plug-in that was passed as an object. Snapshots with one `version` are equal.

    Attributes:
        version: The object's `compute_fingerprint`.
        file_names: The files or cells in which the user's functions were defined.
        payload: The pickled object, then its pickled `inlined` functions. It is never stored.
    """

    version: str
    file_names: tuple[str, ...] = field(compare=False)
    payload: bytes = field(compare=False, repr=False)

    @classmethod
    def capture(cls, value: Any, name: str) -> Self:
        """Copy `value`, which messages call `name`.

        Raises:
            InputError: `value` refers to something that cannot be sent to another process.
        """
        buffer = io.BytesIO()
        try:
            with ExitStack() as cleanup:
                pickler = _Pickler(buffer, cleanup)
                pickler.dump(value)
                pickler.dump([*filter(is_inlined, pickler.functions)])
            file_names = dict.fromkeys(
                Path(function.__code__.co_filename).name
                for function in pickler.functions
                if is_user_module(function.__module__)
            )
            snapshot = cls(compute_fingerprint(value), tuple(file_names), buffer.getvalue())
            snapshot.load()
        except (pickle.PickleError, TypeError, ValueError, NameError, RecursionError) as error:
            raise InputError(f"{name} cannot be sent to workers: {error}") from error
        return snapshot

    def load(self) -> Any:
        """Return this process's copy of the object."""
        return _load_snapshot(self)


@cache
def _load_snapshot(snapshot: Snapshot) -> Any:
    unpickler = _Unpickler(io.BytesIO(snapshot.payload))
    value, inlined_functions = unpickler.load(), unpickler.load()
    # Numba's cache key pickles these functions. By value they would include the name of their
    # cell, which differs in every session, so they are made importable.
    module = ModuleType(f"catfit_object_{snapshot.version[:16]}")
    sys.modules[module.__name__] = module
    for index, function in enumerate(inlined_functions):
        function.__module__, function.__qualname__ = module.__name__, f"function_{index}"
        setattr(module, function.__qualname__, inlined(function))
    return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the user's modules by value, until `cleanup` is closed.

    Attributes:
        functions: The functions that were pickled by value.
    """

    def __init__(self, file: io.BytesIO, cleanup: ExitStack) -> None:
        super().__init__(file)
        self.functions: list[FunctionType] = []
        self._cleanup = cleanup

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which errors show
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType):
            self._register_module(value.__name__)
        elif isinstance(value, FunctionType | type):
            self._register_module(value.__module__)
        reduction = reduce_wrapper(value) or super().reducer_override(value)
        if reduction is NotImplemented:
            return reduction
        if isinstance(value, FunctionType):
            self.functions.append(value)
        elif isinstance(value, type) and len(reduction) > 2:
            # With its tracking id, loading a class would overwrite the user's own class.
            constructor, (*arguments, _, extra), *state = reduction
            return constructor, (*arguments, None, extra), *state
        return reduction

    def _register_module(self, name: str) -> None:
        is_registered = name in cloudpickle.list_registry_pickle_by_value()
        if name in sys.modules and not is_registered and is_user_module(name):
            module = sys.modules[name]
            cloudpickle.register_pickle_by_value(module)
            self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module_name: str, name: str, /) -> Any:
        if is_user_module(module_name):
            raise pickle.UnpicklingError(f"{module_name}.{name} can be pickled only by its name")
        return super().find_class(module_name, name)
