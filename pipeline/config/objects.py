"""References to the Python objects that a study may hold in place of file names.

A study is JSON, so it names such an object by a string that is valid only in this process. A model
or statistic is `<object HASH>/NAME`, whose last part is its label, as for `FILE.py:NAME`.
"""

import re
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from catfit.errors import InputError
from catfit.models.core.parameters import ModelSpec

if TYPE_CHECKING:
    from catfit.config.snapshots import Snapshot

_OBJECT_PREFIX, _TABLE_PREFIX = "<object ", "<table "

_snapshots: dict[str, Snapshot] = {}
# A table may be large, and the caller's arguments keep it alive while a command runs.
_tables: WeakValueDictionary[str, Any] = WeakValueDictionary()


def register_model(model: Any) -> str:
    """Return the reference of a `Model` or a function, as it is defined now.

    Raises:
        InputError: `model` is neither, has a built-in model's name, or cannot be serialised.
    """
    from catfit.models.registry import MODELS  # defines every learner, which is slow

    if isinstance(model, type) or not (isinstance(model, ModelSpec) or callable(model)):
        raise InputError(
            "model must be a built-in model's name, FILE.py:NAME, a Model or a function, not "
            f"{type(model).__name__}"
        )
    if not isinstance(model, ModelSpec):
        return register_function(model)
    if model.name not in MODELS:
        return _register_snapshot(model, model.name)
    if model != MODELS[model.name]:
        raise InputError(f"{model.name} is the name of a built-in model; rename yours")
    return model.name


def register_function(function: Callable[..., Any]) -> str:
    """Return the reference of `function`, or raise `InputError` if it cannot be serialised."""
    unwrapped = function.func if isinstance(function, partial) else function
    return _register_snapshot(function, getattr(unwrapped, "__name__", type(unwrapped).__name__))


def is_object_reference(reference: str) -> bool:
    """Return whether `reference` came from `register_model` or `register_function`."""
    return reference.startswith(_OBJECT_PREFIX)


def get_snapshot(reference: str) -> Snapshot:
    """Return the object behind `reference`, or raise `InputError` if another process held it."""
    if reference not in _snapshots:
        raise InputError(
            f"{reference.rpartition('/')[2]} was a Python object in another process, and runs "
            "store no code; pass the object again"
        )
    return _snapshots[reference]


def is_table(value: Any) -> bool:
    """Return whether `value` is a DataFrame or an Arrow table."""
    return hasattr(value, "__arrow_c_stream__")


def register_table(table: Any) -> str:
    """Return a reference that is valid for as long as `table` exists."""
    reference = f"{_TABLE_PREFIX}{uuid.uuid4().hex}>"
    _tables[reference] = table
    return reference


def is_table_reference(reference: str) -> bool:
    """Return whether `reference` came from `register_table`."""
    return reference.startswith(_TABLE_PREFIX)


def get_table(reference: str) -> Any:
    """Return the table behind `reference`, or raise `InputError` if it no longer exists."""
    if (table := _tables.get(reference)) is None:
        raise InputError("data.file was a table in memory that no longer exists; pass it as data")
    return table


def _register_snapshot(value: Any, name: str) -> str:
    from catfit.config.snapshots import Snapshot  # imports cloudpickle

    snapshot = Snapshot.capture(value, name)
    label = re.sub(r"[/\\:]", "_", name)
    reference = f"{_OBJECT_PREFIX}{snapshot.version[:32]}>/{label}"
    _snapshots[reference] = snapshot
    return reference
