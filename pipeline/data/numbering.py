"""Convert the session, block and trial columns of a table to ranks."""

import re

import numpy as np

from catfit.data.labels import combine_labels, match_labels, parse_indices, sort_labels
from catfit.data.rows import NOT_TRIALS_ADVICE, Indices, Rows
from catfit.data.sorting import sort_by_keys
from catfit.storage.tables.cells import Labels, Mask

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T_][\d:.hZ+-]+)?")


def read_ranks(
    rows: Rows, role: str, is_required: Mask | bool = True, advice: str = NOT_TRIALS_ADVICE
) -> Indices:
    """Return the rank, from 0, of every unfiltered row's number, or -1 for a cell without one.

    Consecutive integers get consecutive ranks, and others leave one rank unused between them. A
    lowest number above 1 leaves rank 0 unused.

    Raises:
        InputError: A kept row of `is_required` has no integer. The message ends with `advice`.
    """
    labels, kept_labels = rows.unfiltered_labels[role], rows.read_labels(role)
    column = rows.get_column_name(role)
    rows.reject_missing(kept_labels.is_missing & is_required, column)
    numbers = np.array(parse_indices(labels.names), float)
    is_integer = numbers == np.round(numbers)
    is_invalid = ~labels.select_rows(is_integer)[rows.is_kept] & is_required
    rows.reject_labels(kept_labels, is_invalid, column, f"it must hold integers; {advice}")
    distinct, inverse = np.unique(numbers[is_integer], return_inverse=True)
    steps = np.minimum(np.diff(distinct, prepend=np.minimum(distinct[:1], 1)), 2)
    ranks = np.full(len(numbers), -1, np.int32)
    ranks[is_integer] = np.cumsum(steps)[inverse]
    return ranks[labels.codes]


def read_block_ranks(rows: Rows) -> Indices:
    """Rank the block of every unfiltered row, counting from the start of its problem.

    Block numbers continue across problems if no participant, or no session of one, has the same
    number in two problems. Otherwise they restart, and need no change.
    """
    rows.cells.reject_rows(
        rows.read_labels("block").is_missing & rows.has_no_feedback & ~rows.is_practice,
        f"the column {rows.get_column_name('block')!r} has a missing value",
        'give test trials a block number, or set block = "" under [data.columns] and block_size '
        "under [data]",
    )
    ranks = read_ranks(rows, "block", ~rows.is_practice)
    if not rows.has_column("problem"):
        return ranks
    labels, is_block = rows.unfiltered_labels, (ranks >= 0) & ~rows.is_dropped_practice
    is_block[rows.is_kept] &= ~rows.is_practice
    sequences = labels["sequence"]
    people = labels.get("participant", Labels(np.zeros_like(ranks), ["1"]))
    scopes = (
        [people, combine_labels([people, labels["session"]])] if "session" in labels else [people]
    )
    if not any(
        _has_disjoint_blocks(scope.codes[is_block], sequences.codes[is_block], ranks[is_block])
        for scope in scopes
    ):
        return ranks
    first_ranks = np.full(len(sequences.names), ranks.max(), np.int32)
    np.minimum.at(first_ranks, sequences.codes[is_block], ranks[is_block])
    offsets = (first_ranks - first_ranks.min())[sequences.codes]
    return np.asarray(np.maximum(ranks - offsets, -1))


def _has_disjoint_blocks(scope: Indices, sequence: Indices, block: Indices) -> bool:
    """Return whether some `scope` has several sequences, and none has one block in two of them."""
    if not len(scope):
        return False
    permutation, is_same_block = sort_by_keys(scope, block)
    is_new_sequence = (np.diff(sequence[permutation]) != 0) & (np.diff(scope[permutation]) == 0)
    return bool(is_new_sequence.any() and not (is_new_sequence & is_same_block).any())


def read_session_ranks(rows: Rows) -> Indices:
    """Rank each kept row's session by `data.sessions`, or else by its ISO date or its number."""
    labels, column = rows.read_labels("session"), rows.get_column_name("session")
    rows.reject_missing(labels.is_missing, column)
    if rows.data.sessions:
        ranks = match_labels(labels, rows.data.sessions)
        rows.reject_labels(labels, ranks < 0, column, "add it to sessions under [data]")
        return ranks
    if all(map(_ISO_DATE.fullmatch, labels.names)):
        return sort_labels(labels).codes
    advice = "if they are names, list them in order as sessions under [data]"
    return read_ranks(rows, "session", advice=advice)[rows.is_kept]


def read_trial_ranks(rows: Rows) -> Indices:
    """Rank the trial of every unfiltered row, by its number or else by its position in the file.

    Without a trial column, a filtered row and the end of a file each leave a rank unused.
    """
    if rows.has_column("trial"):
        return read_ranks(rows, "trial")
    rows.notes.append("There is no trial column, so the rows are taken to be in order.")
    ranks = np.arange(len(rows.is_kept), dtype=np.int32)
    if sequences := rows.unfiltered_labels.get("sequence"):
        permutation = np.argsort(sequences.codes, kind="stable")
        ranks[permutation] = np.arange(len(permutation))
    if rows.unfiltered_row_numbers is not None:
        ranks += rows.cells.find_file_indices(rows.unfiltered_row_numbers)
    return ranks
