"""Parameter and option declarations, common to all model types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from catfit.errors import InputError, require_known

type Scale = Literal["linear", "log"]
type Shape = Literal["scalar", "category", "dimension"]

# Limits on a nonzero value. Their squares neither underflow nor overflow in float32.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-15, 1e9
# The category count at which `Parameter.growth` leaves a range unchanged.
_REFERENCE_CATEGORY_COUNT = 6


@dataclass(frozen=True)
class Parameter:
    """A number, or a vector of numbers, that a fit can search.

    Attributes:
        name: The attribute of `p` in a learner's functions.
        meaning: A short description for reports.
        default: The value when it is neither searched nor fixed.
        low: The lower bound of the default search range.
        high: The upper bound of the default search range.
        searched: If false, it keeps its default unless a study gives it a range.
        may_be_zero: Whether 0 is a valid value.
        least: The lower limit on any value. It may be negative.
        most: The upper limit on any value.
        task: The only task in which it has an effect.
        growth: The range is multiplied by (category count / 6) to this power.
        in_practice: It has an effect only on practice trials.
        may_differ: A study may set it per category. Read it with `of`.
        replaces: A response parameter that this one makes redundant.
        scale: The scale on which the range is searched and a prior is uniform. The default is
            "log". A range with `low` <= 0 has no logarithm, and is always "linear".
        shape: "category" or "dimension" makes it a vector, flattened to NAME_1, NAME_2, and so on.
    """

    name: str
    meaning: str
    default: float
    low: float
    high: float
    searched: bool = True
    may_be_zero: bool = True
    least: float = 0.0
    most: float = MAX_MAGNITUDE
    task: str | None = None
    growth: float = 0.0
    in_practice: bool = False
    may_differ: bool = False
    replaces: str | None = None
    scale: Scale = "log"
    shape: Shape = "scalar"

    def __post_init__(self) -> None:
        require_known(self.scale, get_args(Scale.__value__), f"scale of {self.name}")
        require_known(self.shape, get_args(Shape.__value__), f"shape of {self.name}")
        object.__setattr__(self, "scale", self.get_scale(self.low))

    def get_scale(self, low: float) -> Scale:
        """Return the scale of a range of this parameter that starts at `low`."""
        return self.scale if low > 0 else "linear"

    def validate_value(self, value: Any) -> float:
        """Return `value` as a float, or raise `InputError` if it is outside the limits."""
        try:
            number = float(str(value))  # via `str`, which rejects booleans and lists
        except ValueError:
            raise InputError(f"{self.name} must be a number, not {value!r}") from None
        minimum = self.least or MIN_MAGNITUDE
        allows_zero = self.may_be_zero and not self.least
        if minimum <= number <= self.most or (number == 0 and allows_zero):
            return number
        raise InputError(
            f"{self.name} must {'be 0 or ' if allows_zero else ''}lie between {minimum:g} and "
            f"{self.most:g}, not {number:g}"
        )

    def scale_range(self, category_count: int) -> Parameter:
        """Return a copy whose range is scaled by `growth` for `category_count` categories."""
        if not self.growth:
            return self
        factor = (category_count / _REFERENCE_CATEGORY_COUNT) ** self.growth
        low, high = (float(f"{bound * factor:.2g}") for bound in (self.low, self.high))
        return replace(self, low=low and max(low, MIN_MAGNITUDE), high=high)


@dataclass(frozen=True)
class Option:
    """A choice that is never searched. The first is the default, and learners read its index."""

    name: str
    meaning: str
    choices: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model's name, parameters and options."""

    name: str
    description: str = ""
    parameters: tuple[Parameter, ...]
    options: tuple[Option, ...] = ()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def mark_searched(self, names: Collection[str]) -> Self:
        """Return a copy in which the parameters in `names` are searched by default too."""
        parameters = (replace(p, searched=True) if p.name in names else p for p in self.parameters)
        return replace(self, parameters=tuple(parameters))

    def resolve_values(self, overrides: Mapping[str, Any]) -> dict[str, float | str]:
        """Return every parameter and option, from `overrides` or else at its default.

        Raises:
            InputError: If a name is unknown or a value is invalid.
        """
        values: dict[str, float | str] = {p.name: p.default for p in self.parameters}
        values |= {option.name: option.choices[0] for option in self.options}
        for name in overrides:
            require_known(name, values, f"parameter of {self.name}")
        values |= overrides
        for parameter in self.parameters:
            values[parameter.name] = parameter.validate_value(values[parameter.name])
        for option in self.options:
            values[option.name] = choice = str(values[option.name]).lower()
            require_known(choice, option.choices, option.name)
        return values

    def build_candidate(self, overrides: Mapping[str, Any]) -> NDArray[np.float64]:
        """Return `resolve_values(overrides)` as a row: the parameters, then option indices."""
        values = self.resolve_values(overrides)
        indices = [option.choices.index(str(values[option.name])) for option in self.options]
        return np.array([values[name] for name in self.parameter_names] + indices, np.float64)
