"""Trial metadata beyond a model's inputs: people, conditions and covariates.

A *sequence* is the trials of one participant on one problem, over which a learner keeps its state.
`TrialSequences` holds sequences, and calls them participants. Here they are mapped to people.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import ALL_SETS
from catfit.data.labels import match_labels, parse_number, sort_labels, sort_levels
from catfit.data.rows import HALF, Rows
from catfit.data.sorting import find_second_half
from catfit.errors import InputError
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array
from catfit.models.core.learner import RESPONSE_COLUMN
from catfit.storage.tables.cells import MISSING_LABELS, Labels, Mask

MAX_LEVELS = 200  # of one condition


@dataclass(frozen=True)
class Annotations:
    """Labels that are aligned with a dataset's trials, or with its sequences.

    Attributes:
        categories: The categories' labels, in the order of their indices.
        starts: Each sequence's first trial, then the trial count.
        people: By sequence, its participant.
        problems: By sequence, its problem; None if the study names no such column.
        covariates: By sequence, for each column of `data.covariates`.
        conditions: By trial, for each column of `data.by`. A gap has a neighbour's level, as does a
            practice or study-only trial without one.
        is_recorded: By trial, false for the placeholder in a gap.
        response_times: By trial, NaN where missing; None if the study names no such column.
        numbering: By trial, the table's "session", "block" and "trial", where it has them.
        sets: By trial, its stimulus set; None unless categories, borders or stimuli differ by set.
        feature_levels: The labels of each discrete feature's levels, by the feature's name.
        role_conditions: The conditions whose column also has the role of the same name.
        extra: By trial, a float64 field for each column of `data.extra`; None if it is unset.
    """

    categories: list[str]
    starts: NDArray[np.int64]
    people: Labels
    problems: Labels | None
    covariates: dict[str, Labels]
    conditions: dict[str, Labels]
    is_recorded: Mask
    response_times: Array | None
    numbering: dict[str, Labels] = field(default_factory=dict)
    sets: Labels | None = None
    feature_levels: Mapping[str, list[str]] = field(default_factory=dict)
    role_conditions: frozenset[str] = frozenset()
    extra: NDArray[np.void] | None = None

    def find_sequence_conditions(self) -> dict[str, Labels]:
        """Return, by sequence, the conditions that never change within a sequence."""
        return {
            name: Labels(labels.codes[self.starts[:-1]], labels.names)
            for name, labels in self.conditions.items()
            if not _find_changes(labels.codes, self.starts).any()
        }

    def build_sequence_columns(self) -> Columns:
        """Return the columns that identify and describe each sequence in a table of results."""
        problems = {"problem": self.problems} if self.problems else {}
        factors = {"participant": self.people, **problems, **self.find_sequence_conditions()}
        return {name: _decode_text(labels) for name, labels in factors.items()} | {
            name: _decode_covariate(labels) for name, labels in self.covariates.items()
        }


def read_annotations(
    rows: Rows,
    categories: list[str],
    row_indices: NDArray[np.intp],
    starts: NDArray[np.int64],
    is_recorded: Mask,
    is_counted: Mask,
    feature_levels: Mapping[str, list[str]] | None = None,
) -> Annotations:
    """Read the annotations of sorted trials.

    Args:
        rows: The table, whose columns have not been released.
        categories: See `Annotations`, as for `starts`, `is_recorded` and `feature_levels`.
        row_indices: The row of each trial, or of the next trial for a gap.
        is_counted: By row, the trials that are divided into halves.

    Raises:
        InputError: A condition is missing or has too many levels, a covariate changes, or an
            extra column lacks a number.
    """
    data, first_rows = rows.data, row_indices[starts[:-1]]
    needs_fallback = (data.by or data.covariates) and not rows.is_main.all()
    fallback_rows = _find_main_neighbours(rows, row_indices, starts) if needs_fallback else None

    def read_condition(name: str) -> Labels:
        if name == HALF and not rows.has_variable(name):
            is_late = find_second_half(is_counted[row_indices] & is_recorded, starts)
            return Labels(is_late.astype(np.int32), ["first", "second"])
        labels = read_variable(rows, name, fallback_rows)
        if len(labels.names) > MAX_LEVELS:
            raise InputError(
                f"by: {name!r} has {len(labels.names):,} levels; the limit is {MAX_LEVELS}"
            )
        return sort_by_trial(sort_levels(labels))

    def read_covariate(name: str) -> Labels:
        labels = rows.cells.read_labels(rows.get_header_name(name))
        labels = sort_labels(labels.fill_missing(fallback_rows))
        is_changed = np.zeros(len(rows), np.bool_)
        is_changed[row_indices[_find_changes(labels.codes[row_indices], starts)]] = True
        problem = f"the covariate {name!r} changes within a participant"
        rows.cells.reject_rows(is_changed, problem, "if it is a condition, list it as by")
        return Labels(labels.codes[first_rows], labels.names)

    def read_by_sequence(role: str) -> Labels:
        labels = rows.read_labels(role)
        return sort_labels(Labels(labels.codes[first_rows], labels.names))

    def sort_by_trial(labels: Labels) -> Labels:
        return Labels(labels.codes[row_indices], labels.names)

    sets, response_times = _read_sets(rows), None
    if rows.has_column("response_time"):
        # A positive code for no response, such as 999, is also a valid response time.
        invalid = [label for label in data.invalid if (parse_number(label) or 0) <= 0]
        values = rows.cells.read_numbers(rows.get_column_name("response_time"), invalid)
        response_times = np.where(is_recorded, values[row_indices], np.nan)
    single_person = Labels(np.zeros(len(first_rows), np.int32), ["1"])
    return Annotations(
        categories=categories,
        starts=starts,
        people=read_by_sequence("participant") if rows.has_column("participant") else single_person,
        problems=read_by_sequence("problem") if rows.has_column("problem") else None,
        covariates={name: read_covariate(name) for name in data.covariates or ()},
        conditions={name: read_condition(name) for name in data.by or ()},
        is_recorded=is_recorded,
        response_times=response_times,
        numbering={
            role: sort_by_trial(rows.read_labels(role))
            for role in filter(rows.has_column, ("session", "block", "trial"))
        },
        sets=sort_by_trial(sets) if sets else None,
        feature_levels=feature_levels or {},
        extra=_read_extra_columns(rows)[row_indices] if data.extra else None,
        role_conditions=frozenset(
            name
            for name in data.by or ()
            if rows.has_column(name)
            and name not in data.recoded_columns
            and rows.get_header_name(name) == rows.get_column_name(name)
        ),
    )


def read_variable(rows: Rows, name: str, fallback_rows: NDArray[np.intp] | None = None) -> Labels:
    """Return, by row, the column `name` or the variable of that name that `data.recode` derives.

    Args:
        fallback_rows: See `Rows.read_extra_labels`.
    """
    if not (column := rows.data.recoded_columns.get(name)):
        return rows.read_extra_labels(name, fallback_rows)
    recoding, labels = rows.data.recode[column], rows.read_extra_labels(column, fallback_rows)
    indices = match_labels(labels, list(recoding.values))
    rows.reject_labels(labels, indices < 0, column, "add it to its values under [data.recode]")
    levels = [values[recoding.into.index(name)] for values in recoding.values.values()]
    names, codes = np.unique(levels, return_inverse=True)
    return sort_labels(Labels(codes.astype(np.int32)[indices], names.tolist()))


def _find_main_neighbours(
    rows: Rows, row_indices: NDArray[np.intp], starts: NDArray[np.int64]
) -> NDArray[np.intp]:
    """Map each practice or study-only row to its sequence's next main row, or else the previous.

    Every other row, and one whose sequence has no main row, maps to itself.
    """
    is_main, neighbours = rows.is_main[row_indices], np.arange(len(rows))
    main_trials, trials = np.flatnonzero(is_main), np.flatnonzero(~is_main)
    sequences, edges = np.searchsorted(starts, trials, "right"), main_trials.searchsorted(starts)
    has_main = edges[sequences] > edges[sequences - 1]
    ranks = np.minimum(main_trials.searchsorted(trials), edges[sequences] - 1)
    neighbours[row_indices[trials[has_main]]] = row_indices[main_trials[ranks[has_main]]]
    return neighbours


def _read_extra_columns(rows: Rows) -> NDArray[np.void]:
    """Return `data.extra` by row. A blank is 0 in practice and study-only rows."""
    names = dict.fromkeys(rows.data.extra or ())
    if RESPONSE_COLUMN in names:
        raise InputError(f"data.extra: plug-ins can read {RESPONSE_COLUMN!r} already; remove it")
    columns = np.zeros(len(rows), [(name, np.float64) for name in names])
    for name in names:
        if name in rows.data.recoded_columns:
            labels = read_variable(rows, name)
            values = np.array([*map(parse_number, labels.names)], np.float64)[labels.codes]
        else:
            values = rows.cells.read_numbers(rows.get_header_name(name))
        rows.cells.reject_rows(
            np.isnan(values) & rows.is_main,
            f"the extra column {name!r} has no number",
            "a model needs one on every trial, so fill it in",
        )
        columns[name] = np.nan_to_num(values)
    return columns


def _read_sets(rows: Rows) -> Labels | None:
    data = rows.data
    settings = {
        "stimuli": data.stimulus_values,
        "borders": data.borders,
        "categories": data.categories,
    }
    for setting, values in settings.items():
        if isinstance(values, dict) and values and ALL_SETS not in values:
            return rows.read_sets(setting, values)
    return None


def _find_changes(codes: NDArray[np.int32], starts: NDArray[np.int64]) -> Mask:
    """Mark the trials whose label differs from the previous one of their sequence."""
    is_changed = np.append(False, codes[1:] != codes[:-1])
    is_changed[starts[:-1]] = False
    return is_changed


def _decode_text(labels: Labels) -> list[str]:
    return [labels.names[code] for code in labels.codes.tolist()]


def _decode_covariate(labels: Labels) -> list[str | None] | list[float | None]:
    """Return numbers if every label is one, and None for a missing value."""
    texts = [None if text.lower() in MISSING_LABELS else text for text in _decode_text(labels)]
    numbers = [None if text is None else parse_number(text) for text in texts]
    return numbers if numbers.count(None) == texts.count(None) else texts
