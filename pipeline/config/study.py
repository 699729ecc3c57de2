"""The schema of a study file. `fitting.resolution` validates a study against its model."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from catfit.config.base import LOWER_CASE, UNSET, Settings, to_list, to_nested_lists
from catfit.config.data import MAX_CATEGORIES, MAX_TRIALS, Data, Observer
from catfit.errors import InputError
from catfit.models.core.block_design import BlockDesign
from catfit.models.core.parameters import Scale

DEFAULT_MODEL = "mlga-distrib"
DEFAULT_TOLERANCE = 0.02  # an assumption, for targets without a standard error
MAX_REPLICATIONS = 10_000_000

ReplicationCount = Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w{0,99}$")]


class Design(Settings):
    """A block design for simulation without data.

    `repeats` is how often a target occurs in a block: one number, a list with one number per
    category, or a list of such lists with one per block.
    """

    categories: int = Field(4, ge=2, le=MAX_CATEGORIES)
    blocks: int = Field(12, ge=1, le=MAX_TRIALS // 10)
    repeats: Annotated[Any, BeforeValidator(to_nested_lists)] = 10
    practice: int = Field(2, ge=0, le=MAX_TRIALS)

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        design = self.build_block_design()
        if not all(map(any, design.trial_counts)):
            raise InputError("repeats leaves a block without trials")
        if design.trial_count > MAX_TRIALS:
            raise InputError(f"{design.trial_count:,} trials exceed the limit of {MAX_TRIALS:,}")
        return self

    def build_block_design(self) -> BlockDesign:
        """Return the design with a trial count for every block and category."""
        counts, shape = np.array(self.repeats, object), (self.blocks, self.categories)
        are_integers = all(type(count) is int and count >= 0 for count in counts.flat)
        if not are_integers or counts.shape not in ((), shape[1:], shape):
            raise InputError(
                f"repeats must be a non-negative integer, a list of {self.categories} (one per "
                f"category), or {self.blocks} such lists (one per block)"
            )
        return BlockDesign(tuple(map(tuple, np.broadcast_to(counts, shape))), self.practice)


class Kittur(Settings):
    """The `[kittur]` section. The defaults of `levels` and `block` are assumptions."""

    levels: int = Field(4, ge=4, le=100)
    trials: int = Field(600, ge=1, le=MAX_TRIALS)
    block: int = Field(8, ge=1, le=MAX_TRIALS)
    blocks: int = Field(2, ge=1, le=MAX_TRIALS)
    above: float = Field(0.88, ge=0, lt=1)


class Target(Settings):
    """A human value and its tolerance. With a table of trials, omitted fields are measured."""

    value: float = Field(0.0, ge=-1e9, le=1e9)
    tolerance: float = Field(DEFAULT_TOLERANCE, gt=1e-12)
    measured: bool = False  # the tolerance is a bootstrap standard error


def _expand_targets(targets: Any) -> Any:
    """Expand the two short forms: a list of names, and a bare value."""
    if isinstance(targets, list | tuple) and all(isinstance(name, str) for name in targets):
        return {name: {} for name in targets}
    if not isinstance(targets, dict):
        return targets
    return {
        name: target if isinstance(target, dict | Target) else {"value": target}
        for name, target in targets.items()
    }


def _to_range(bounds: Any) -> tuple[Any, ...]:
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise InputError(f"a range is written [low, high], not {bounds!r}")
    return tuple(bounds)


def _to_optional_list(names: Any) -> list[Any] | None:
    return None if names is None else to_list(names) or None


Targets = Annotated[dict[str, Target], BeforeValidator(_expand_targets)]


class Search(Settings):
    """The sampler and the budget. `candidates` is per start.

    The fit method replaces the defaults of any fields that a study leaves unset.
    """

    sampler: Annotated[Literal["cmaes", "tpe", "qmc", "gradient"], LOWER_CASE] = "cmaes"
    starts: int = Field(24, ge=1, le=100_000)
    candidates: int = Field(1056, ge=1, le=100_000)
    replications: ReplicationCount = 64
    finalists: int = Field(4, ge=1, le=100)
    finalist_replications: ReplicationCount = 2048
    report_replications: int = Field(10_000, ge=1, le=1_000_000)
    acceptable_within: float = Field(2.0, gt=0, le=1e6)


class LikelihoodSettings(Settings):
    """`held_out_blocks` is by default a fifth of each participant's blocks, rounded down."""

    pooled: bool = False
    held_out_blocks: int | None = Field(None, ge=0, le=MAX_TRIALS)


class Reference(Settings):
    """Values that a paper reports, which results are shown beside. See docs/study.md."""

    citation: str = ""
    participants: int | None = Field(None, ge=1)
    default_targets: Targets = Field({})
    human: dict[str, float] = Field({})
    directions: dict[str, str] = Field({})
    accuracy_rises: bool = False
    published_model: str | None = None
    published_settings: dict[str, float | str] = Field({})
    assumed_parameters: list[str] = Field([])
    published_statistics: dict[str, float] = Field({})


class Study(Settings):
    """Every setting that a result depends on. Once resolved, an unused section is None."""

    model: str = DEFAULT_MODEL
    task: Annotated[str, LOWER_CASE] = "production"
    method: Annotated[str, LOWER_CASE] = "statistics"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    design: Design | None = None
    data: Data | None = None
    observer: Observer | None = None
    kittur: Kittur | None = None
    likelihood: LikelihoodSettings | None = None
    statistics: dict[Identifier, str] = Field({})
    targets: Targets = Field({})
    ranges: dict[str, Annotated[tuple[float, float], BeforeValidator(_to_range)]] = Field({})
    fixed: dict[str, Any] = Field({})
    search: Search = Search()
    patterns: dict[Identifier, str] = Field({})  # only for maps
    plugins_sha256: str | None = None  # always recomputed
    scales: dict[str, Annotated[Literal["linear", "log"], LOWER_CASE]] | None = UNSET
    reference: Reference | None = UNSET
    vary: Annotated[list[str] | None, BeforeValidator(_to_optional_list)] = UNSET

    @property
    def label(self) -> str:
        """The model's name, without the directory of its file."""
        return Path(self.model).name

    @property
    def range_scales(self) -> dict[str, Scale]:
        """The scale of every range: as in `scales`, or else log unless the range reaches 0."""
        return {
            name: (self.scales or {}).get(name, "log" if low > 0 else "linear")
            for name, (low, _) in self.ranges.items()
        }

    @property
    def has_individual_fits(self) -> bool:
        """Whether participants have separate fits."""
        return bool(self.likelihood and not self.likelihood.pooled)

    @property
    def conditions(self) -> list[str]:
        """The columns of `data.by`."""
        return (self.data.by or []) if self.data else []

    @property
    def has_cell_fits(self) -> bool:
        """Whether the cells of the conditions have separate, pooled fits."""
        return bool(self.likelihood and self.likelihood.pooled and self.conditions)

    @property
    def has_separate_fits(self) -> bool:
        """Whether there is a fit for each participant or for each cell."""
        return self.has_individual_fits or self.has_cell_fits

    @property
    def has_measured_tolerances(self) -> bool:
        """Whether there are targets, and every tolerance is a bootstrap standard error."""
        return bool(self.targets) and all(target.measured for target in self.targets.values())
