"""The human statistics of several cells, which may share people."""

from collections.abc import Sequence

import numpy as np

from catfit.config.cell_names import merge_cells
from catfit.models.core.estimates import Array, IntArray, concatenate_by_name
from catfit.models.core.recorded_design import RecordedDesign
from catfit.models.core.statistic import Accumulator
from catfit.models.statistics.description import accumulate_groups, get_max_group_count
from catfit.paradigms.recorded import BoundTask

_RESAMPLES_PER_BATCH = 50


class DescriptionByCell:
    """The `HumanStatistics` of all cells, named by `add_cell`.

    Args:
        levels: By cell, the label of each condition.
        models: By cell, a model with its trials.
        people: By cell, the person of each sequence.
        seed: The seed of each cell's bootstrap.
    """

    def __init__(
        self,
        levels: Sequence[dict[str, str]],
        models: Sequence[BoundTask],
        people: Sequence[IntArray],
        seed: int,
    ) -> None:
        self._levels, self._models, self._people = levels, models, people
        self._person_indices = np.unique(np.concatenate(people))
        self.group_count = len(self._person_indices)
        descriptions = [m.describe_trials(seed, p) for m, p in zip(models, people, strict=True)]
        self.values = merge_cells(levels, [item.values for item in descriptions if item])
        errors = [item.standard_errors for item in descriptions if item]
        self.standard_errors = merge_cells(levels, errors)

    def resample_statistics(
        self, resample_count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return scalar statistics of resamples, in which a person has one weight in all cells."""
        accumulators = list(map(_create_accumulator, self._models))
        group_count = min(self.group_count, *map(get_max_group_count, accumulators))
        groups = rng.permutation(self.group_count) % group_count
        weights = rng.multinomial(
            group_count, np.full(group_count, 1 / group_count), resample_count
        ).astype(float)
        resamples = []
        for model, people, accumulator in zip(
            self._models, self._people, accumulators, strict=True
        ):
            assert model.trials
            cell_groups = groups[np.searchsorted(self._person_indices, people)]
            sums = accumulate_groups(model.trials, model.task, accumulator, cell_groups, rng)
            batches = []
            for offset in range(0, resample_count, _RESAMPLES_PER_BATCH):
                batch = weights[offset : offset + _RESAMPLES_PER_BATCH, : len(sums)]
                values = accumulator.compute_statistics(np.tensordot(batch, sums, 1))
                batches.append({name: values[name] for name in model.statistics})
            resamples.append(concatenate_by_name(batches))
        return merge_cells(self._levels, resamples)


def _create_accumulator(model: BoundTask) -> Accumulator:
    assert model.trials
    design = RecordedDesign(model.trials, 0)
    return model.task.create_accumulator(design, model.code.load_statistics())
