"""The rows of a table that a study keeps, and the readers common to all experiment types."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import Data
from catfit.data.columns import find_column_indices, open_source, resolve_column, resolve_roles
from catfit.data.labels import (
    combine_labels,
    find_similar_labels,
    format_categories,
    match_labels,
    sort_labels,
)
from catfit.data.selections import (
    RowMasks,
    collect_selections,
    evaluate_selections,
    validate_no_cell_errors,
)
from catfit.errors import InputError
from catfit.storage.tables.cells import Labels, Mask

type Indices = NDArray[np.int32]

ORDERING_ROLES = ("participant", "problem", "session", "block", "trial")
HALF = "half"  # as a condition, and unless the table has such a column: the half of a sequence
NOT_TRIALS_ADVICE = "if those rows are not trials, select them as not_trials under [data]"
_MAX_LISTED_NAMES = 5


class Rows:
    """The rows that a study keeps, in file order.

    Rows that `keep` or `drop` filter out still show where the gaps are, so some attributes cover
    the *unfiltered* rows: all but the blank ones and those of `not_trials`.

    Args:
        data: The study's settings.
        table: A DataFrame or an Arrow table that replaces `data.file`, or None.
        extra_columns: Columns, or recoded variables, to read besides those that `data` names.
        requires_trial: Whether the table must have a trial column, unless the study sets it to "".

    Attributes:
        cells: The cells of the kept rows.
        is_practice, is_study_only, has_no_feedback: Masks of the kept rows.
        is_kept, is_dropped_practice, is_out_of_range: Masks of the unfiltered rows.
        unfiltered_labels: The columns of `ORDERING_ROLES` on the unfiltered rows, by role. Under
            "sequence" is the combination of participant and problem, if there is either.
        unfiltered_row_numbers: Their row numbers, for a pattern of files only.
        total_row_count: The number of rows in the table, dropped ones included.
        dropped_counts: The number of dropped rows, by reason.
        notes: Sentences for the report, to which the readers append.

    Raises:
        InputError: The table cannot be read, lacks a column or label, or has no trials.
    """

    def __init__(
        self, data: Data, table: Any, extra_columns: Sequence[str] = (), requires_trial: bool = True
    ) -> None:
        variables = [
            *extra_columns,
            *(data.by or ()),
            *(data.covariates or ()),
            *(data.extra or ()),
        ]
        columns_by_variable = {name: data.recoded_columns.get(name, name) for name in variables}
        source = open_source(data, table, list(columns_by_variable.values()))
        if HALF in (data.by or ()) and not find_column_indices(source, columns_by_variable[HALF]):
            del columns_by_variable[HALF]
        self._variables, extra_columns = set(columns_by_variable), [*columns_by_variable.values()]
        self.data, self.source_name = data, source.name
        self.notes = list(source.notes)
        self._role_columns = resolve_roles(source, data, requires_trial)
        selections = collect_selections(data, bool(find_column_indices(source, "phase")))
        names = [name for selection in selections.values() for name in selection]
        self._header_names = {
            name: resolve_column(source, name) for name in (*names, *extra_columns)
        }
        columns = {*self._header_names.values(), *chain.from_iterable(self._role_columns.values())}
        self.cells = source.read_columns(sorted(map(source.header.index, columns)))

        self._note_empty_files()
        self.dropped_counts = {
            "above the header": source.metadata_row_count,
            "below the trials": self.cells.footer_row_count,
            "empty": self.cells.blank_row_count,
        }
        self.total_row_count = len(self.cells) + sum(self.dropped_counts.values())
        masks = evaluate_selections(data, selections, self.cells, self._header_names)
        if data.not_trials:
            self.dropped_counts["not trials"] = int((~masks.is_trial).sum())
            self.cells.filter_rows(masks.is_trial)
            masks = RowMasks(*(mask[masks.is_trial] for mask in masks))

        self.is_kept, self.is_dropped_practice = masks.is_kept, masks.is_practice & ~masks.is_kept
        self.is_out_of_range = masks.is_out_of_range
        self.dropped_counts["filtered out"] = int((~self.is_kept).sum())
        self.unfiltered_labels = {
            role: combine_labels([*map(self.cells.read_labels, self._role_columns[role])])
            for role in ORDERING_ROLES
            if self.has_column(role)
        }
        if parts := [
            self.unfiltered_labels[role] for role in ORDERING_ROLES[:2] if self.has_column(role)
        ]:
            self.unfiltered_labels["sequence"] = combine_labels(parts)
        self.unfiltered_row_numbers = self.cells.row_numbers if self.cells.file_offsets else None
        self.cells.filter_rows(self.is_kept)
        if not self.is_kept.any():
            raise InputError(f"{source.name} has no trials{' left' if len(self.is_kept) else ''}")
        self._validate_distinct_files(source.identical_files)
        self.is_practice = masks.is_practice[self.is_kept]
        self.is_study_only = masks.is_study_only[self.is_kept]
        self.has_no_feedback = masks.has_no_feedback[self.is_kept]

        uses_default_phases = data.practice is None and not (data.study_only or data.no_feedback)
        if uses_default_phases and selections["practice"]:
            self._note_unmarked_phases()
        self.cells.release_columns(
            keep=[
                *(
                    names[0]
                    for role, names in self._role_columns.items()
                    if role not in ORDERING_ROLES
                ),
                *(self._header_names[name] for name in extra_columns),
            ]
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def is_main(self) -> Mask:
        """The mask of the rows that are neither practice nor study-only."""
        return ~(self.is_practice | self.is_study_only)

    @property
    def sequence_noun(self) -> str:
        """The noun used in messages for the trials of one participant on one problem."""
        return "participant-problem pair" if self.has_column("problem") else "participant"

    def has_column(self, role: str) -> bool:
        """Return whether the table has a column for `role`, a key of `[data.columns]`."""
        return role in self._role_columns

    def get_column_name(self, role: str) -> str:
        """Return the header's name for `role`, or `role` itself if there is no such column."""
        return " / ".join(self._role_columns.get(role, [role]))

    def has_variable(self, name: str) -> bool:
        """Return whether a condition, a covariate or an extra column comes from the table."""
        return name in self._variables

    def get_header_name(self, name: str) -> str:
        """Return the header's spelling of a covariate or an extra column."""
        return self._header_names[name]

    def read_labels(self, role: str) -> Labels:
        """Return the labels of `role` on the kept rows."""
        if role in self.unfiltered_labels:
            labels = self.unfiltered_labels[role]
            return labels if self.is_kept.all() else labels.filter_rows(self.is_kept)
        column = self.get_column_name(role)
        labels = self.cells.read_labels(column)
        validate_no_cell_errors(self.cells, labels, column, self.data.invalid)
        return labels

    def read_extra_labels(self, name: str, fallback_rows: NDArray[np.intp] | None = None) -> Labels:
        """Return the sorted labels of one of the `extra_columns`, which must be complete.

        Args:
            fallback_rows: By row, the row whose label replaces a missing value.
        """
        column = self._header_names[name]
        labels = sort_labels(self.cells.read_labels(column).fill_missing(fallback_rows))
        self.validate_complete(labels, column)
        self.note_similar_labels(column, labels.names)
        return labels

    def read_targets(self, allows_transfer: bool) -> tuple[Labels, Mask]:
        """Return the sorted target labels, and the mask of the transfer items.

        A transfer item has no feedback, and a target that is missing or listed as `invalid`.
        """
        labels = sort_labels(self.read_labels("target"))
        is_missing, is_transfer = labels.is_missing, self.has_no_feedback & allows_transfer
        is_transfer &= is_missing | (match_labels(labels, self.data.invalid) >= 0)
        advice = NOT_TRIALS_ADVICE
        if allows_transfer:
            advice += ", and if they are transfer items, as no_feedback"
        problem = f"the column {self.get_column_name('target')!r} has a missing value"
        self.cells.reject_rows(is_missing & ~is_transfer, problem, advice)
        return labels, is_transfer

    def read_sets(self, setting: str, set_names: Collection[str]) -> Labels:
        """Return each row's index in `set_names`, the sets for which `setting` has a value."""
        labels = self._set_labels
        sets = Labels(match_labels(labels, list(set_names)), list(set_names))
        advice = f"data.{setting} is given for {', '.join(set_names)}"
        self.reject_labels(labels, sets.codes < 0, self.get_column_name("set"), advice)
        return sets

    @cached_property
    def _set_labels(self) -> Labels:
        labels, column = sort_labels(self.read_labels("set")), self.get_column_name("set")
        self.validate_complete(labels, column)
        self.note_similar_labels(column, labels.names)
        return labels

    def match_setting(self, labels: Labels, setting: str, default: Sequence[str]) -> Indices:
        """Return each row's index in the labels of `setting`, which may differ by set, or -1."""
        setting_labels = getattr(self.data, setting) or default
        if not isinstance(setting_labels, dict):
            return match_labels(labels, setting_labels)
        sets, indices = self.read_sets(setting, setting_labels), np.empty_like(labels.codes)
        for code, set_labels in enumerate(setting_labels.values()):
            is_in_set = sets.codes == code
            indices[is_in_set] = match_labels(
                Labels(labels.codes[is_in_set], labels.names), set_labels
            )
        return indices

    def note_similar_labels(self, column: str, names: Sequence[str]) -> None:
        """Add a note if two of `names` may be spellings of the same label."""
        if pair := find_similar_labels(names):
            self.notes.append(
                f"In the column {column!r}, {pair[0]!r} and {pair[1]!r} count as different."
            )

    def validate_complete(self, labels: Labels, column: str) -> None:
        """Raise `InputError` if a label of `column` is missing or a spreadsheet error."""
        self.reject_missing(labels.is_missing, column)
        validate_no_cell_errors(self.cells, labels, column)

    def reject_missing(self, mask: Mask, column: str) -> None:
        """Raise `InputError` for a missing value of `column`, if `mask` selects a row."""
        self.cells.reject_rows(
            mask, f"the column {column!r} has a missing value", NOT_TRIALS_ADVICE
        )

    def reject_labels(self, labels: Labels, mask: Mask, column: str, advice: str) -> None:
        """Raise `InputError` for the first unknown label of `column`, if `mask` selects a row."""
        if mask.any():
            code = labels.codes[mask.argmax()]
            problem = f"the column {column!r} has the unknown label {labels.names[code]!r}"
            self.cells.reject_rows(mask & (labels.codes == code), problem, advice)

    def reject_targets(self, labels: Labels, mask: Mask, categories: Sequence[str]) -> None:
        """Raise `InputError` for a target outside `categories`, if `mask` selects a row."""
        advice = format_categories(categories)
        if self.is_practice[mask][:1].any():
            advice += "; if the practice was another task, leave it out with drop under [data]"
        elif self.has_no_feedback[mask][:1].any():
            advice += "; for transfer items, list it as invalid under [data]"
        self.reject_labels(labels, mask, self.get_column_name("target"), advice)

    def _count_rows_by_file(self) -> dict[str, int]:
        files = self.cells.file_offsets
        file_indices = self.cells.find_file_indices(self.cells.row_numbers)
        row_counts = np.bincount(file_indices, minlength=len(files))
        return dict(zip(files, row_counts.tolist(), strict=True))

    def _validate_distinct_files(self, identical_files: Sequence[Sequence[str]]) -> None:
        row_counts = self._count_rows_by_file() if identical_files else {}
        for group in identical_files:
            if len(names := [name for name in group if row_counts[name]]) > 1:
                raise InputError(
                    f"the files {names[0]} and {names[1]} are identical, so their trials would "
                    "count twice; move the copy to another directory. If they are different "
                    "participants' files, add a participant column to them"
                )

    def _note_empty_files(self) -> None:
        row_counts = self._count_rows_by_file() if self.cells.file_offsets else {}
        if names := [name for name, row_count in row_counts.items() if not row_count]:
            omitted_count = len(names) - _MAX_LISTED_NAMES
            suffix = f" and {omitted_count:,} more files" if omitted_count > 0 else ""
            self.notes.append(
                f"There are no trials in {', '.join(names[:_MAX_LISTED_NAMES])}{suffix}."
            )

    def _note_unmarked_phases(self) -> None:
        phases = self.cells.read_labels(self._header_names["phase"]).names
        if unmarked := [
            repr(phase) for phase in phases if phase.lower() not in ("practice", "main")
        ]:
            self.notes.append(
                f"The phases {', '.join(unmarked[:_MAX_LISTED_NAMES])} count as ordinary trials "
                "with feedback; mark them under [data] if they are not."
            )
