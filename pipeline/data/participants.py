"""Read the participants, and detect one person under two labels or with duplicated trials."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from catfit.data.labels import normalize_spelling, sort_labels
from catfit.data.rows import ORDERING_ROLES, Rows
from catfit.errors import InputError
from catfit.models.core.trials import RecordedTrials
from catfit.models.observers.structure import FeatureTrials
from catfit.storage.tables.cells import Labels

_MIN_COMPARED_TRIALS = 20  # shorter sequences can be equal by chance
_MAX_COMPARED_GROUPS = 20  # of similar labels; each takes a pass over the rows
_MAX_LISTED_GROUPS = 5


def read_participants(rows: Rows) -> Labels:
    """Return each row's participant, with any problem, and add a note on similar labels.

    Raises:
        InputError: A label is missing, or two labels seem to be one person's.
    """
    if "sequence" not in rows.unfiltered_labels:
        return Labels(np.zeros(len(rows), np.int32), ["1"])
    for role in filter(rows.has_column, ("participant", "problem")):
        labels, column = sort_labels(rows.read_labels(role)), rows.get_column_name(role)
        rows.validate_complete(labels, column)
        if groups := _group_similar_labels(labels.names):
            if role == "participant" and rows.has_column("trial"):
                _validate_shared_trials(rows, labels, groups)
            groups_text = _format_groups(groups, labels.names)
            rows.notes.append(f"In the column {column!r}, {groups_text} count as different.")
        if not rows.has_column("problem"):
            return labels
    return sort_labels(rows.read_labels("sequence"))


def note_identical_participants(
    rows: Rows, trials: RecordedTrials | FeatureTrials, people: Labels
) -> None:
    """Add a note that names participants with the same targets and responses on every problem.

    Participants whose every response equals its target are excluded: with a fixed trial order,
    they are identical without being copies. `people` is the participant of each sequence.
    """
    target, response = trials.target, trials.response
    has_error = np.logical_or.reduceat(trials.valid & (response != target), trials.starts[:-1])
    is_compared = np.bincount(people.codes, trials.lengths) >= _MIN_COMPARED_TRIALS
    is_compared &= np.bincount(people.codes, has_error) > 0
    hashes_by_person, indices_by_hashes = defaultdict(list), defaultdict(list)
    for person, (start, end) in zip(people.codes.tolist(), pairwise(trials.starts), strict=True):
        if is_compared[person]:
            key = hash(target[start:end].tobytes()), hash(response[start:end].tobytes())
            hashes_by_person[person].append(key)
    for person, hashes in hashes_by_person.items():
        indices_by_hashes[tuple(hashes)].append(person)
    if groups := [indices for indices in indices_by_hashes.values() if len(indices) > 1]:
        rows.notes.append(
            f"The participants {_format_groups(groups, people.names)} have identical targets "
            "and responses. If one is a copy, leave it out with drop under [data]."
        )


def _group_similar_labels(names: Sequence[str]) -> list[list[int]]:
    """Return the indices of labels that differ only in spelling or in leading zeros."""
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[re.sub(r"(?<![\d.])0+(?=\d)", "", normalize_spelling(name))].append(index)
    return [indices for indices in groups.values() if len(indices) > 1]


def _validate_shared_trials(rows: Rows, participants: Labels, groups: list[list[int]]) -> None:
    """Reject similar labels that share no trial number: they split one person's trials."""
    roles = [role for role in ORDERING_ROLES[1:] if rows.has_column(role)]
    columns = [rows.read_labels(role).codes for role in roles]
    for group in groups[:_MAX_COMPARED_GROUPS]:
        indices = np.flatnonzero(np.isin(participants.codes, group))
        keys = np.column_stack([codes[indices] for codes in columns])
        labelled_keys = np.column_stack([keys, participants.codes[indices]])
        if len(np.unique(keys, axis=0)) == len(np.unique(labelled_keys, axis=0)):
            raise InputError(
                f"the participants {_format_groups([group], participants.names)} have similar "
                "labels and no trial in common, so they seem to be one person; spell the label in "
                "one way, or give different people clearly different labels"
            )


def _format_groups(groups: Sequence[Sequence[int]], names: Sequence[str]) -> str:
    """List the first two names of the first few groups, as in `'01' and '1'; '02' and '2'`."""
    groups_text = "; ".join(
        f"{names[group[0]]!r} and {names[group[1]]!r}" for group in groups[:_MAX_LISTED_GROUPS]
    )
    omitted_count = len(groups) - _MAX_LISTED_GROUPS
    return f"{groups_text}; and {omitted_count:,} more" if omitted_count > 0 else groups_text
