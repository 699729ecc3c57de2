"""Load a table of classification by discrete features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.config.data import Data, Observer
from catfit.data.annotations import read_annotations, read_variable
from catfit.data.dataset import Dataset, build_dataset
from catfit.data.design_checks import validate_response_mapping
from catfit.data.feature_checks import (
    format_problem_advice,
    validate_feedback_coverage,
    validate_no_typos,
    validate_single_problem,
)
from catfit.data.hashing import hash_feature_trials
from catfit.data.labels import format_categories, match_labels
from catfit.data.order import AFTER_GAP_KEY, TrialOrder, sort_trials
from catfit.data.participants import note_identical_participants, read_participants
from catfit.data.rows import Indices, Rows
from catfit.data.sorting import rank_within_groups
from catfit.data.unknown_responses import validate_responses
from catfit.errors import InputError
from catfit.models.observers.structure import FeatureStructure, FeatureTrials
from catfit.storage.tables.cells import MISSING_LABELS, Labels, Mask

_MAX_LEVELS = 1000  # of a feature, and of the target


class FeatureDataset(NamedTuple):
    """A dataset of discrete features, with what the analysis of the ideal observer needs."""

    dataset: Dataset[FeatureTrials]
    categories: list[str]
    is_counted: Mask  # shape (trials,): the trials that count toward the criterion
    conditions: dict[str, Labels]  # for each column of `observer.by`, each sequence's label


def load_features(
    data: Data, observer: Observer, table: Any = None, uses_blocks: bool = True
) -> FeatureDataset:
    """Read, validate and sort the trials of a study of discrete features.

    Args:
        data: The study's `[data]` section.
        observer: Its `[observer]` section, which names the features and the conditions.
        table: A DataFrame or an Arrow table that replaces `data.file`.
        uses_blocks: Whether to add a note where the default block size applies.

    Raises:
        InputError: The table cannot be read, or contradicts the settings.
    """
    if not observer.features:
        raise InputError("name the features under [observer], or to catfit observe with --features")
    rows = Rows(data, table, [*observer.features, *observer.by], requires_trial=False)
    participants = read_participants(rows)
    order = sort_trials(rows, participants, uses_blocks)

    target, categories = _read_targets(rows)
    response, is_invalid = _read_responses(rows, categories)
    is_counted, is_scored = rows.is_main & (target >= 0), rows.is_main & ~is_invalid
    validate_response_mapping(rows, participants, target, response, is_counted & ~is_invalid)
    features, level_names = _read_features(rows, observer, order.row_indices)
    validate_single_problem(rows, order.row_indices, participants, features, target)
    conditions = {name: _read_condition(rows, name, participants, order) for name in observer.by}

    is_kept = np.ones(len(rows), np.bool_)
    if observer.max_trials:
        is_kept = (
            rank_within_groups(is_counted[order.row_indices], order.starts) < observer.max_trials
        )
        rows.dropped_counts["past max_trials"] = int((~is_kept).sum())
        features = features[is_kept]
    row_indices = order.row_indices[is_kept]
    level_counts = {
        name: observer.levels.get(name, len(names)) for name, names in level_names.items()
    }
    trials = FeatureTrials(
        starts=np.append(0, np.cumsum(is_kept))[order.starts],
        block=order.block[is_kept],
        feedback=~rows.has_no_feedback[row_indices],
        valid=is_scored[row_indices],
        structure=FeatureStructure.from_names(len(categories), level_counts, observer.parents),
        features=features,
        target=target[row_indices].astype(np.int16),
        response=np.where(is_scored, response, -1)[row_indices].astype(np.int16),
    )
    validate_feedback_coverage(rows, trials, participants.names, categories)
    masks = {
        "with an invalid response": rows.is_main & is_invalid,
        "without a category": target < 0,
        AFTER_GAP_KEY: order.is_after_gap,
    }
    sha256 = hash_feature_trials(trials, participants.names, [categories, *level_names.values()])
    is_recorded = np.ones(len(row_indices), np.bool_)
    annotations = read_annotations(
        rows, categories, row_indices, trials.starts, is_recorded, is_counted, level_names
    )
    note_identical_participants(rows, trials, annotations.people)
    dataset = build_dataset(
        rows, trials, participants.names, annotations, "features", sha256, masks
    )
    return FeatureDataset(dataset, categories, is_counted[row_indices], conditions)


def _read_targets(rows: Rows) -> tuple[Indices, list[str]]:
    """Return each row's category index, or -1 for a transfer item, and the categories' labels."""
    data, column = rows.data, rows.get_column_name("target")
    if isinstance(data.categories, dict):
        raise InputError("an observer's categories have no order, so give one list for all sets")
    labels, is_transfer = rows.read_targets(allows_transfer=True)
    has_feedback = ~rows.has_no_feedback
    if (has_feedback & ~rows.is_practice).any():  # the practice may have been another task
        has_feedback &= ~rows.is_practice
    categories = data.categories or labels.filter_rows(has_feedback).names
    if not 2 <= len(categories) <= _MAX_LEVELS:
        raise InputError(
            f"there must be 2 to {_MAX_LEVELS} categories with feedback, not {len(categories):,}"
        )
    if not data.categories:
        validate_no_typos(rows, labels, column, "list the categories under [data]", has_feedback)
    rows.note_similar_labels(column, categories)
    target = np.where(is_transfer, -1, match_labels(labels, categories))
    rows.reject_targets(labels, (target < 0) & ~is_transfer, categories)
    return target, categories


def _read_responses(rows: Rows, categories: list[str]) -> tuple[Indices, Mask]:
    """Return the category index that each response names, or -1, and the mask of invalid ones."""
    labels, column = rows.read_labels("response"), rows.get_column_name("response")
    response = rows.match_setting(labels, "responses", categories)
    is_invalid = match_labels(labels, rows.data.invalid) >= 0
    is_missing = labels.is_missing & (response < 0)
    if any(label.lower() in MISSING_LABELS for label in rows.data.invalid):
        is_invalid |= is_missing
    is_required = rows.is_main & ~is_invalid
    advice = "to count it as an error, list {} as invalid under [data]"
    problem = f"the column {column!r} has a missing value"
    rows.cells.reject_rows(is_required & is_missing, problem, advice.format('"NA"'))
    advice = f"{format_categories(categories)}; {advice.format('its label')}"
    validate_responses(rows, labels, is_required, response >= 0, advice)
    return response, is_invalid | (is_required & (response < 0))


def _read_features(
    rows: Rows,
    observer: Observer,
    row_indices: NDArray[np.intp],
) -> tuple[NDArray[np.uint16], dict[str, list[str]]]:
    """Return the level indices, of shape (trials, features), and each feature's level labels."""
    features, level_names = np.empty((len(row_indices), len(observer.features)), np.uint16), {}
    for index, name in enumerate(observer.features):
        labels = read_variable(rows, name)
        if name not in observer.levels and name not in rows.data.recoded_columns:
            validate_no_typos(rows, labels, name, "give its number of levels under [observer]")
        if len(labels.names) > (max_levels := observer.levels.get(name, _MAX_LEVELS)):
            raise InputError(
                f"the feature {name!r} has {len(labels.names):,} levels, over {max_levels:,}"
            )
        features[:, index], level_names[name] = labels.codes[row_indices], labels.names
    return features, level_names


def _read_condition(
    rows: Rows,
    name: str,
    participants: Labels,
    order: TrialOrder,
) -> Labels:
    """Return each sequence's label of the variable `name`, which may not change within it."""
    if not rows.has_variable(name):
        raise InputError(f"by: trials to criterion cannot be split by {name!r}; remove it")
    labels = read_variable(rows, name)
    codes = labels.codes[order.row_indices[order.starts[:-1]]]
    rows.cells.reject_rows(
        labels.codes != codes[participants.codes],
        f"the condition {name!r} changes within a {rows.sequence_noun}",
        format_problem_advice(rows.data.recoded_columns.get(name, name)),
    )
    return Labels(codes, labels.names)
