"""Detect tables of discrete features on which an observer's results would be meaningless."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from catfit.data.labels import find_similar_labels
from catfit.data.rows import Rows
from catfit.data.sorting import sort_by_keys
from catfit.errors import InputError
from catfit.models.observers.structure import FeatureTrials
from catfit.storage.tables.cells import Labels, Mask

_RARITY_RATIO = 20  # a label is rare if the average label is this many times as frequent
_TRIALS_PER_CATEGORY = 10  # after this many, a category is very rarely absent by chance
_SIGNIFICANCE_LEVEL = 1e-3


def format_problem_advice(column: str) -> str:
    """Return the advice to reset the learner for each label of `column`."""
    return f'to analyse each as a separate problem, set problem = "{column}" under [data.columns]'


def validate_single_problem(
    rows: Rows,
    row_indices: NDArray[np.intp],
    participants: Labels,
    features: NDArray[np.integer],
    target: NDArray[np.integer],
    allows_reversal: bool = False,
) -> None:
    """Check that stimuli keep their categories within a sequence, as an observer assumes.

    With probabilistic feedback, a stimulus also changes category between successive presentations,
    so that rate is the baseline. A lasting change gets a note, since it may be a planned reversal.

    Args:
        rows: The table.
        row_indices: The permutation that sorts it; shape (trials,).
        participants: Each row's sequence.
        features: The levels of each sorted trial; shape (trials, features).
        target: Each row's category.
        allows_reversal: Whether a change between sessions also gets only a note.

    Raises:
        InputError: The sessions assign the same stimuli to different categories.
    """
    is_training = ~(rows.is_practice | rows.has_no_feedback)[row_indices]
    if not is_training.any():
        return
    row_indices = row_indices[is_training]
    permutation, is_repeat = sort_by_keys(participants.codes[row_indices], *features[is_training].T)
    row_indices = row_indices[permutation]
    target = target[row_indices]
    # Each entry represents two successive presentations of one stimulus in one sequence.
    is_change = (np.diff(target) != 0)[is_repeat]
    if not is_change.any():
        return
    if rows.has_column("session") and not allows_reversal:
        spans_sessions = (np.diff(rows.read_labels("session").codes[row_indices]) != 0)[is_repeat]
        if _exceeds_baseline(is_change[spans_sessions], is_change[~spans_sessions]):
            column = rows.get_column_name("session")
            raise InputError(
                f"the same stimuli have different categories in different sessions of {column!r}, "
                f"but an observer learns one problem at a time; {format_problem_advice(column)}"
            )
    is_first, is_last = np.append(True, ~is_repeat), np.append(~is_repeat, True)
    if _exceeds_baseline(target[is_first & ~is_last] != target[is_last & ~is_first], is_change):
        rows.notes.append(
            "Stimuli change category during a participant's trials, but the analyses treat those "
            "as one problem. If they are several, name their column as problem under "
            "[data.columns]."
        )


def _exceeds_baseline(outcomes: Mask, baseline: Mask) -> bool:
    """Test, one-sided and binomially, whether `outcomes` is true more often than `baseline`."""
    from scipy.special import bdtrc  # slow to import, and most tables never reach this call

    true_count, baseline_rate = int(outcomes.sum()), (baseline.sum() + 1) / (len(baseline) + 2)
    return bool(
        true_count and bdtrc(true_count - 1, len(outcomes), baseline_rate) < _SIGNIFICANCE_LEVEL
    )


def validate_feedback_coverage(
    rows: Rows, trials: FeatureTrials, participant_names: list[str], categories: list[str]
) -> None:
    """Check that every category gets feedback early: until then, an observer only guesses.

    Raises:
        InputError: A participant with enough trials never gets feedback on some category.
    """
    delays, incomplete = [], []
    for name, (start, end) in zip(participant_names, pairwise(trials.starts), strict=True):
        targets = trials.target[start:end][trials.feedback[start:end]]
        distinct, first_indices = np.unique(targets, return_index=True)
        if len(distinct) == len(categories):
            delays.append(int(first_indices.max()) + 1)
        elif len(targets) >= _TRIALS_PER_CATEGORY * len(distinct):
            category = categories[np.setdiff1d(range(len(categories)), distinct)[0]]
            incomplete.append((len(targets), name, category))
    # A participant with fewer trials may have left before the last category was introduced.
    if incomplete and max(incomplete)[0] >= max(delays, default=0):
        _, name, category = max(incomplete)
        scope = " within max_trials" if rows.dropped_counts.get("past max_trials") else ""
        raise InputError(
            f"{rows.sequence_noun} {name!r} never gets feedback on the category "
            f"{category!r}{scope}, so an "
            "observer could only guess; correct that label, or under [data] drop that participant "
            "or keep one group with the same categories at a time"
        )
    if long_delays := [delay for delay in delays if delay > _TRIALS_PER_CATEGORY * len(categories)]:
        rows.notes.append(
            f"For {len(long_delays):,} {rows.sequence_noun}s, a category first gets feedback after "
            f"up to {max(long_delays):,} trials. Until then, their observers only guess."
        )


def validate_no_typos(
    rows: Rows, labels: Labels, column: str, advice: str, mask: Mask | bool = True
) -> None:
    """Raise `InputError`, ending in `advice`, for a similar or a rare label in the rows of `mask`.

    A typo in one cell would add a level, and so change every participant's probabilities.
    """
    counts = np.bincount(labels.codes, np.broadcast_to(mask, labels.codes.shape))
    used_codes = np.flatnonzero(counts)
    if pair := find_similar_labels(labels.names[code] for code in used_codes):
        masks = {name: labels.codes == labels.names.index(name) for name in pair}
        rare_name, common_name = sorted(pair, key=lambda name: int(masks[name].sum()))
        problem = f"the column {column!r} has {common_name!r}, but also {rare_name!r}"
        rows.cells.reject_rows(masks[rare_name], problem, f"if they really differ, {advice}")
    rarest_code = used_codes[counts[used_codes].argmin()]
    if counts[rarest_code] * _RARITY_RATIO < counts[used_codes].mean():
        problem = f"the column {column!r} has the rare label {labels.names[rarest_code]!r}"
        rows.cells.reject_rows(
            labels.codes == rarest_code, problem, f"if it is not a typo, {advice}"
        )
