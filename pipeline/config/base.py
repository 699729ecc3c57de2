"""The base class of all settings, which turns validation errors into one-line messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from catfit.errors import InputError, format_unknown_name

LOWER_CASE = BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text)
# The default of every key that format 1 lacks. While unset, such a key is omitted from a run's
# identity, which therefore still matches that of a stored run.
UNSET: Any = Field(None, exclude_if=lambda value: value is None)


def to_nested_lists(value: Any) -> Any:
    """Convert tuples and NumPy values to lists and Python numbers, at any depth."""
    if isinstance(value, list | tuple):
        return [to_nested_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def to_list(value: Any) -> list[Any]:
    """Return a sequence as a list, and a single value as a list of one."""
    return items if isinstance(items := to_nested_lists(value), list) else [items]


class Settings(BaseModel):
    """Immutable, strictly typed settings. Invalid values and unknown keys raise `InputError`."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    if not TYPE_CHECKING:  # type checkers derive the signature from the fields

        def __init__(self, /, **values: Any) -> None:
            with _translate_validation_errors():
                super().__init__(**values)

        # Without this flag, pydantic calls `__init__` for nested sections, losing their key path.
        __init__.__pydantic_base_init__ = True

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Return the settings in a mapping, or raise an `InputError` for the first invalid one."""
        with _translate_validation_errors():
            return cls.model_validate(values)

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the fields that were set, as opposed to those left at their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def derive(self, **changes: Any) -> Self:
        """Return new, validated settings: the explicit values of these, with `changes`."""
        return self.parse(self.get_explicit_values() | changes)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in (key for key in values if key not in cls.model_fields):
            for section, field_info in cls.model_fields.items():
                section_type = (get_args(field_info.annotation) or [field_info.annotation])[0]
                if key in getattr(section_type, "model_fields", ()):
                    raise InputError(f"{key} belongs under [{section}]")
            raise InputError(format_unknown_name(key, cls.model_fields, "key"))
        # Strict validation would reject NumPy scalars, which a notebook's loops produce.
        return {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in values.items()
        }


@contextmanager
def _translate_validation_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        key_path = ".".join(str(key) for key in details["loc"])
        if details["type"] == "value_error":
            message = str(details["ctx"]["error"])
        elif details["type"] == "missing":
            message = "is missing"
        else:
            expected = details["msg"].replace("Input should", "should")
            if details["type"] in ("model_type", "dict_type"):
                expected = "should be a table"
            message = f"{expected[0].lower()}{expected[1:]}, not {details['input']!r}"
        raise InputError(f"{key_path}: {message}" if key_path else message) from None
