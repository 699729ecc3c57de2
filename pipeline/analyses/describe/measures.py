"""Accuracy and response times of a set of trials: by person, by sequence and by block."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.analyses.describe.block_sums import BlockSums, Ratio, carry_forward
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array
from catfit.models.statistics.jackknife import Jackknife


class CarriedCriterion(NamedTuple):
    """The last two arguments of `carry_forward`."""

    accuracy: Array
    block_sizes: Array


class _Measure(NamedTuple):
    """A ratio whose terms are aligned with the rows of `sums`."""

    sums: BlockSums
    ratio: Ratio


@dataclass(frozen=True)
class Measures:
    """Computes the same measures for every cell of a dataset.

    Attributes:
        people: By sequence, its person.
        units: By person, the unit that the jackknife omits: the person, or a group of people.
        has_test: Whether the dataset has scored trials without feedback.
    """

    people: NDArray[np.int32]
    units: NDArray[np.intp]
    block_count: int
    has_test: bool
    criterion: CarriedCriterion | None

    @np.errstate(all="ignore")
    def estimate_statistics(self, sums: BlockSums) -> tuple[list[str], Jackknife]:
        """Return the statistic names, and jackknife estimates of the mean per-person values."""
        measures, units = self._define_statistics(sums), self._find_units(sums)
        totals = np.zeros((2, len(units), len(measures)))
        for index, (rows, ratio) in enumerate(measures.values()):
            people = self.people[rows.sequence]
            numerators, denominators = (np.bincount(people, terms) for terms in ratio)
            measured_indices = np.flatnonzero(denominators)
            unit_indices = np.searchsorted(units, self.units[measured_indices])
            means = numerators[measured_indices] / denominators[measured_indices]
            totals[0, :, index] = np.bincount(unit_indices, means, len(units))
            totals[1, :, index] = np.bincount(unit_indices, minlength=len(units))
        return list(measures), Jackknife.from_ratios(units, *totals)

    def estimate_curves(self, sums: BlockSums) -> dict[str, Jackknife]:
        """Return the curves over blocks, which pool the trials of all people."""
        units, curves = self._find_units(sums), {}
        offsets = self.block_count * np.searchsorted(units, self.units)
        for name, (rows, ratio) in self._define_curves(sums).items():
            keys = offsets[self.people[rows.sequence]] + rows.block
            numerators, denominators = (
                np.bincount(keys, terms, len(units) * self.block_count).reshape(len(units), -1)
                for terms in ratio
            )
            curves[name] = Jackknife.from_ratios(units, numerators, denominators)
        return curves

    def find_people(self, sums: BlockSums) -> NDArray[np.intp]:
        """Return the indices of the people with a scored trial."""
        return np.flatnonzero(np.bincount(self.people[sums.sequence]))

    def count_people_by_block(self, sums: BlockSums) -> list[int]:
        """Return the number of people with a scored trial in each block."""
        keys = np.sort(self.people[sums.sequence] * np.int64(self.block_count) + sums.block)
        blocks = keys[np.diff(keys, prepend=-1) > 0] % self.block_count
        counts: list[int] = np.bincount(blocks, minlength=self.block_count).tolist()
        return counts

    @np.errstate(all="ignore")
    def build_sequence_columns(self, sums: BlockSums) -> tuple[NDArray[np.intp], Columns]:
        """Return the sequences with a scored trial, and the statistics of each."""
        trial_counts = np.bincount(sums.sequence, sums.accuracy[1])
        sequences = np.flatnonzero(trial_counts)
        columns: Columns = {"trials": trial_counts[sequences].astype(np.int64)}
        for name, (rows, ratio) in self._define_statistics(sums).items():
            numerators, denominators = (
                np.bincount(rows.sequence, terms, len(trial_counts))[sequences] for terms in ratio
            )
            columns[name] = numerators / denominators
        return sequences, columns

    def _find_units(self, sums: BlockSums) -> NDArray[np.intp]:
        return np.unique(self.units[self.find_people(sums)])

    def _define_statistics(self, sums: BlockSums) -> dict[str, _Measure]:
        ratios = {"accuracy": sums.accuracy}
        if self.has_test:
            is_last_training = sums.find_last_blocks(~sums.is_test)
            ratios["accuracy_training"] = sums.select_accuracy(~sums.is_test)
            ratios["accuracy_last_training_block"] = sums.select_accuracy(is_last_training)
            ratios["accuracy_test"] = sums.select_accuracy(sums.is_test)
        measures = {name: _Measure(sums, ratio) for name, ratio in ratios.items()}
        if self.criterion:
            measures["accuracy_carried_forward"] = _build_carried_measure(sums, self.criterion)
        return measures | {
            name: _Measure(sums, ratio) for name, ratio in sums.response_times.items()
        }

    def _define_curves(self, sums: BlockSums) -> dict[str, _Measure]:
        ratios = {"recorded_accuracy" if self.criterion else "accuracy": sums.accuracy}
        if self.has_test:
            ratios["training_accuracy"] = sums.select_accuracy(~sums.is_test)
            ratios["test_accuracy"] = sums.select_accuracy(sums.is_test)
        carried = (
            {"accuracy_by_block": _build_carried_measure(sums, self.criterion)}
            if self.criterion
            else {}
        )
        return carried | {
            f"{name}_by_block": _Measure(sums, ratio)
            for name, ratio in (ratios | sums.response_times).items()
        }


def _build_carried_measure(sums: BlockSums, criterion: CarriedCriterion) -> _Measure:
    carried = carry_forward(sums.merge_training_runs(), *criterion)
    return _Measure(carried, carried.accuracy)
