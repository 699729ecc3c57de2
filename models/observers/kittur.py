"""The four conditions of Kittur, Holyoak and Hummel's experiment."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from catfit.models.observers.criterion import Criterion
from catfit.models.observers.structure import FeatureStructure, FeatureTrials

RELATIONS = ("larger", "darker", "above", "in_front")
RELATION_INDICES = tuple(range(len(RELATIONS)))
FEATURES = (*RELATIONS, "octagon_size", "square_size", "octagon_shade", "square_shade")
PARENTS = {name: ("larger" if name.endswith("size") else "darker",) for name in FEATURES[4:]}
TYPES, STRUCTURES = ("featural", "relational"), ("deterministic", "family")
CONDITIONS = tuple(product(TYPES, STRUCTURES))


@dataclass(frozen=True)
class KitturExperiment:
    """The experiment's settings. Sizes and shades have `level_count` levels, at least 4."""

    level_count: int = 4
    trial_count: int = 600
    criterion: Criterion = Criterion(block_length=8, block_count=2, threshold=0.88)  # noqa: RUF009

    @property
    def structure(self) -> FeatureStructure:
        level_counts = {name: 2 if name in RELATIONS else self.level_count for name in FEATURES}
        return FeatureStructure.from_names(2, level_counts, PARENTS)

    def draw_trials(
        self, condition: tuple[str, str], participant_count: int, rng: np.random.Generator
    ) -> FeatureTrials:
        """Draw stimuli and their categories, without responses, for one of `CONDITIONS`."""
        category_type, structure = condition
        total_count = participant_count * self.trial_count
        target = rng.integers(2, size=total_count, dtype=np.int16)
        # An exemplar differs from its prototype on one dimension. In the deterministic conditions
        # one dimension, drawn for each participant, is never the exception.
        exception = rng.integers(4 if structure == "family" else 3, size=total_count, dtype=np.int8)
        offsets = rng.integers(4, size=participant_count, dtype=np.int8)
        exception = (exception + np.repeat(offsets, self.trial_count)) % 4
        dimensions = (target.astype(bool) ^ (exception == np.arange(4)[:, None])).astype(np.uint16)
        draw_features = (
            self._draw_relational_features
            if category_type == "relational"
            else self._draw_featural_features
        )
        return FeatureTrials(
            starts=np.arange(participant_count + 1) * self.trial_count,
            block=np.tile(
                np.arange(self.trial_count, dtype=np.int32) // self.criterion.block_length,
                participant_count,
            ),
            feedback=np.ones(total_count, np.bool_),
            valid=np.zeros(total_count, np.bool_),
            structure=self.structure,
            features=np.column_stack(draw_features(dimensions, rng)),
            target=target,
            response=np.full(total_count, -1, np.int16),
        )

    def _draw_relational_features(
        self, relations: NDArray[np.uint16], rng: np.random.Generator
    ) -> list[NDArray[np.uint16]]:
        """Return feature columns, with distinct size and shade levels ordered by `relations`."""
        shape = (2, relations.shape[1])
        first = rng.integers(self.level_count, size=shape, dtype=np.uint16)
        step = rng.integers(1, self.level_count, size=shape, dtype=np.uint16)
        second = (first + step) % self.level_count
        is_in_order = (first > second) == relations[:2]
        octagon, square = np.where(is_in_order, first, second), np.where(is_in_order, second, first)
        return [*relations, octagon[0], square[0], octagon[1], square[1]]

    def _draw_featural_features(
        self, dimensions: NDArray[np.uint16], rng: np.random.Generator
    ) -> list[NDArray[np.uint16]]:
        """Return feature columns: the octagon has the two highest levels, the square the lowest."""
        constant = np.ones(dimensions.shape[1], np.uint16)
        position_relations = rng.integers(2, size=(2, len(constant)), dtype=np.uint16)
        dimensions[::2] += self.level_count - 2
        return [constant, constant, *position_relations, *dimensions]
