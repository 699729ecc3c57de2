"""The `[data.criterion]` section, for experiments in which training ends at a criterion."""

from typing import Self

from pydantic import Field, model_validator

from catfit.config.base import Settings
from catfit.errors import InputError


class TrainingCriterion(Settings):
    """A sequence reached the criterion if its training ends with at least `accuracy`.

    Attributes:
        blocks: The number of final blocks that must each reach `accuracy`; by default 1.
        trials: In place of `blocks`, the number of final trials that must reach it together.
        carry_forward: Whether `describe` continues such a sequence's curve at that performance.
    """

    blocks: int | None = Field(None, ge=1)
    trials: int | None = Field(None, ge=1)
    accuracy: float = Field(1.0, gt=0, le=1)
    carry_forward: bool = False

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.blocks and self.trials:
            raise InputError("set blocks or trials, not both")
        return self
