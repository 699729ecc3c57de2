"""The sections of a study that specify how to read a table of trials."""

import codecs
import io
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from catfit.config.base import LOWER_CASE, UNSET, Settings, to_list, to_nested_lists
from catfit.config.criterion import TrainingCriterion
from catfit.errors import InputError
from catfit.models.observers.criterion import Criterion
from catfit.models.observers.structure import validate_dependencies

MAX_CATEGORIES = 100
MAX_CHOICES = 200
MAX_TRIALS = 50_000  # in one replication, or of one participant
CENTRES = "centres"  # as `stimuli`: every stimulus is the centre of its category
ALL_SETS = "*"  # the key of values that apply to every stimulus set


def _parse_label(value: Any) -> Any:
    """Convert a number to text: TOML and NumPy both let a label be a number."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int | float) else value


def _parse_labels(value: Any) -> Any:
    return [_parse_label(label) for label in to_list(value)]


def _parse_label_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {_parse_label(key): entry for key, entry in value.items()}


def _parse_numbers_by_set(value: Any) -> Any:
    if value is None:
        return None
    sets = value if isinstance(value, Mapping) else {ALL_SETS: value}
    return {_parse_label(name): to_nested_lists(numbers) for name, numbers in sets.items()}


def _parse_stimuli(value: Any) -> Any:
    if not isinstance(value, str):
        return _parse_numbers_by_set(value)
    if value.lower() != CENTRES:
        raise InputError(f'expected numbers or "{CENTRES}", not {value!r}')
    return CENTRES


def _parse_labels_by_set(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_parse_label(name): _parse_labels(labels) for name, labels in value.items()}
    return None if value is None else _parse_labels(value)


LabelList = Annotated[list[str], BeforeValidator(_parse_labels)]
LabelsBySet = Annotated[
    list[str] | dict[str, list[str]] | None, BeforeValidator(_parse_labels_by_set)
]
NumbersBySet = Annotated[dict[str, list[float]] | None, BeforeValidator(_parse_numbers_by_set)]
_LABEL_LIST_ADAPTER: TypeAdapter[list[str]] = TypeAdapter(LabelList)


class Range(Settings):
    """The numbers between two bounds. `min` and `max` are inclusive, `above` and `below` not."""

    min: float | None = UNSET
    max: float | None = UNSET
    above: float | None = UNSET
    below: float | None = UNSET

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if all(bound is None for _, bound in self):
            raise InputError("a range needs min, max, above or below")
        if None not in (self.min, self.above) or None not in (self.max, self.below):
            raise InputError("a range takes one of min and above, and one of max and below")
        if self.inclusive_bounds[0] > self.inclusive_bounds[1]:
            raise InputError(
                "no number is within both bounds; to leave out both extremes of a column, give "
                "the range between them as keep"
            )
        return self

    @property
    def inclusive_bounds(self) -> tuple[float, float]:
        """The lowest and the highest float in the range."""
        lower = -math.inf if self.above is None else math.nextafter(self.above, math.inf)
        upper = math.inf if self.below is None else math.nextafter(self.below, -math.inf)
        return lower if self.min is None else self.min, upper if self.max is None else self.max


def _parse_labels_or_range(value: Any) -> list[str] | Range:
    if isinstance(value, Mapping | Range):
        return Range.parse(value)
    return _LABEL_LIST_ADAPTER.validate_python(value)


# The rows in which every one of these columns holds one of its labels, or a number in its range.
Selection = dict[str, Annotated[list[str] | Range, BeforeValidator(_parse_labels_or_range)]]


class Columns(Settings):
    """The column name of each role. None means the role's name, and "" means no column.

    A list of columns identifies a participant, or a problem, by the combination of their labels.
    """

    participant: str | list[str] | None = None
    problem: str | list[str] | None = UNSET  # read only if it is set
    session: str | None = None  # read only if it is set
    trial: str | None = None
    block: str | None = None
    target: str | None = None
    stimulus: str | None = None
    response: str | None = None
    set: str | None = None
    response_time: str | None = UNSET  # read only if it is set


class Recoding(Settings):
    """Each label of one column maps to a value of each of the features `into`."""

    into: LabelList
    values: Annotated[dict[str, LabelList], BeforeValidator(_parse_label_keys)]

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        for label, values in self.values.items():
            if len(values) != len(self.into):
                raise InputError(f"{label} has {len(values)} values for {len(self.into)} features")
        return self


class Data(Settings):
    """The `[data]` section; see docs/data.md. Loading the table always recomputes `sha256`."""

    file: str | None = None
    names: LabelList | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    columns: Columns = Columns()

    keep: Selection = Field({})
    drop: Selection = Field({})
    not_trials: Selection = Field({})
    practice: Selection | None = None
    study_only: Selection = Field({})
    no_feedback: Selection = Field({})
    invalid: LabelList = Field([])
    correction_trials: bool | None = None
    sessions: LabelList | None = None

    categories: LabelsBySet = None
    responses: LabelsBySet = None
    scale: Annotated[Literal["linear", "log"], LOWER_CASE] = "linear"
    borders: NumbersBySet = None
    stimuli: Annotated[
        dict[str, list[float]] | Literal["centres"] | None, BeforeValidator(_parse_stimuli)
    ] = None
    choices: Annotated[list[float] | None, BeforeValidator(to_nested_lists)] = Field(
        None, max_length=MAX_CHOICES
    )
    resolution: float | None = Field(None, gt=0)
    block_size: int | None = Field(None, ge=1, le=MAX_TRIALS)
    assumed_practice: int | None = Field(None, ge=0, le=100)
    recode: dict[str, Recoding] = Field({})
    sha256: str | None = None

    unknown_responses: Annotated[Literal["invalid"] | None, LOWER_CASE] = UNSET
    by: LabelList | None = UNSET
    covariates: LabelList | None = UNSET
    extra: LabelList | None = UNSET
    criterion: TrainingCriterion | None = UNSET

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        try:
            # The wrapper rejects codecs that do not produce text, such as hex.
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(self.encoding).name)
        except LookupError, ValueError:
            raise InputError(
                f"unknown encoding: {self.encoding!r} is not a text encoding"
            ) from None
        if self.delimiter and (not self.delimiter.isascii() or self.delimiter in '\r\n"'):
            raise InputError(f"{self.delimiter!r} can't be a delimiter")
        self._validate_labels()
        lists = {"borders": self.borders, "stimuli": self.stimulus_values, "choices": self.choices}
        for name, setting in lists.items():
            for values in (_parse_numbers_by_set(setting) or {}).values():
                if len(values) < 2 or any(low >= high for low, high in pairwise(values)):
                    raise InputError(f"{name} must be two or more increasing numbers, not {values}")
                if self.scale == "log" and values[0] <= 0:
                    raise InputError(f"on a log scale, {name} must be above 0")
        if self.choices and self.resolution:
            raise InputError("give choices or resolution, not both")
        return self

    def _validate_labels(self) -> None:
        for name in ("categories", "responses", "sessions", "by", "covariates"):
            if any(
                len(set(labels)) < len(labels) for labels in get_label_lists(getattr(self, name))
            ):
                raise InputError(f"{name} lists a label twice")
        counts = {len(labels) for labels in get_label_lists(self.categories)}
        if len(counts) > 1:
            raise InputError("every set needs as many categories; keep one group at a time")
        if any(len(labels) not in counts for labels in get_label_lists(self.responses)):
            raise InputError("responses needs categories too, and one label for each of those")
        if isinstance(self.categories, dict) and isinstance(self.responses, list):
            raise InputError("with categories by set, give responses by set too, in the same order")
        if self.sessions and not self.columns.session:
            raise InputError("sessions needs their column, as session under [data.columns]")

    @property
    def stimulus_values(self) -> dict[str, list[float]] | None:
        """The numbers of `stimuli` by set, or None if it lists none."""
        return None if isinstance(self.stimuli, str) else self.stimuli

    @property
    def recoded_columns(self) -> dict[str, str]:
        """The column from which `recode` derives each variable."""
        return {name: column for column, recoding in self.recode.items() for name in recoding.into}

    @property
    def has_labels_by_set(self) -> bool:
        """Whether `categories` or `responses` differ by set."""
        settings = (self.categories, self.responses)
        return any(isinstance(labels, dict) and labels for labels in settings)

    @property
    def has_axes_by_set(self) -> bool:
        """Whether `borders` or `stimuli` differ by set."""
        return any(sets and ALL_SETS not in sets for sets in (self.borders, self.stimulus_values))


def get_label_lists(labels: list[str] | dict[str, list[str]] | None) -> list[list[str]]:
    """Return the list of each set, or the single list, of a setting such as `categories`."""
    return list(labels.values()) if isinstance(labels, dict) else [labels] if labels else []


def get_set_values(values: Mapping[str, list[float]] | None, set_name: str) -> list[float] | None:
    """Return the numbers that a setting such as `borders` has for `set_name`, if any."""
    return values.get(set_name, values.get(ALL_SETS)) if values else None


class Observer(Settings):
    """The `[observer]` section: the discrete features, and the learning criterion."""

    features: LabelList = Field([])
    parents: dict[str, LabelList] = Field({})
    relations: LabelList = Field([])
    by: LabelList = Field([], max_length=4)
    block: int = Field(8, ge=1, le=MAX_TRIALS)
    blocks: int = Field(2, ge=1, le=MAX_TRIALS)
    above: float = Field(0.88, ge=0, lt=1)
    max_trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    alpha: float = Field(1.0, ge=1e-6, le=1000)
    prior: dict[str, Annotated[float, Field(ge=1e-3, le=1e3)]] = Field({})
    levels: dict[str, Annotated[int, Field(ge=1, le=1000)]] = Field({})

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if len(set(self.features)) < len(self.features):
            raise InputError("features lists a name twice")
        if self.features:
            validate_dependencies(self.features, self.parents)
            validate_dependencies(self.features, dict.fromkeys((*self.relations, *self.levels), ()))
        return self

    @property
    def relation_indices(self) -> tuple[int, ...]:
        """The indices of `relations` in `features`."""
        return tuple(map(self.features.index, self.relations))

    @property
    def criterion(self) -> Criterion:
        """The learning criterion that `block`, `blocks` and `above` define."""
        return Criterion(self.block, self.blocks, self.above)


class DataReport(Settings):
    """The number of a table's rows that were read, dropped, scored and marked."""

    source: str
    rows: int
    dropped: dict[str, int]
    participants: int
    scored: int
    marked: dict[str, int]
    notes: list[str]
