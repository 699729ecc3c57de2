"""Infer what a table's columns and labels mean. Only drafts use this, and they mark each guess."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from catfit.config.data import MAX_CATEGORIES
from catfit.data.file_patterns import find_first_file, open_files
from catfit.data.labels import deduplicate_labels, parse_indices, parse_number, sort_labels
from catfit.storage.tables.cells import MISSING_LABELS, Cells, Mask, is_cell_error
from catfit.storage.tables.layout import mask_numbers, resembles_trial
from catfit.storage.tables.source import TableFormat, TableSource

# The usual column names of each role, most likely first, in lower case and without punctuation.
ROLE_NAMES = {
    "participant": "participant subject subj sub ppt pp pid sid observer worker "
    "participantprivate participantpublic prolific prolificpid run id",
    "trial": "trial trl trials",
    "block": "block blk blocks",
    "target": "target category cat truecategory correctcategory correctresponse correctanswer "
    "corrans corrresp targ label class answer",
    "stimulus": "stimulus stim stimulusvalue exemplar",
    "response": "response resp rsp responsecategory answer choice key",
    "phase": "phase stage trialtype",
}
_NAME_SUFFIXES = ("", "id", "number", "num", "nr", "no", "n", "thisn", "index", "code")
# PsychoPy and E-Prime name a column after a component and its attribute, as in key_resp.keys.
_ROLE_ATTRIBUTES = {"target": ("cresp",), "response": ("keys", "resp", "response", "rating")}
_AMBIGUOUS_NAMES = ("answer", "key")  # may hold the correct response or the participant's
_TIMEOUT_LABEL = "None"  # PsychoPy's response where no key was pressed
_SAMPLE_ROW_COUNT = 1000


class TableProfile(NamedTuple):
    """What `profile_table` infers about a table."""

    row_count: int
    generated_names: list[str] | None  # column names for a file without a header
    samples: dict[str, list[str]]  # the first values, by column
    role_columns: dict[str, str]
    role_labels: dict[str, list[str]]  # for the target, response and phase, if they have few
    has_non_trial_rows: bool


def profile_table(table: Any, table_format: TableFormat) -> TableProfile:
    """Read a file, pattern or DataFrame, and infer the role of each column from its name.

    Raises:
        InputError: The table cannot be read.
    """
    expected_names = [name for names in ROLE_NAMES.values() for name in names.split()]
    first_file = find_first_file(table)
    source, generated_names = open_files(first_file, table_format, expected_names), None
    cells, samples = _read_samples(source)
    templates = {
        (index, mask_numbers(value))
        for index, name in enumerate(source.header)
        for value in set(samples.get(name, ()))
    }
    if source.accepts_names and resembles_trial(source.header, templates):
        generated_names = [f"column{index + 1}" for index in range(len(source.header))]
    if generated_names or first_file is not table:
        source = open_files(table, table_format._replace(names=generated_names), expected_names)
        cells, samples = _read_samples(source)
    # Without a header, values such as sub010 and trl007 may indicate their role.
    hints = {
        name: re.sub(r"\d", "", values[0]) if generated_names else name
        for name, values in samples.items()
        if source.header.count(name) == 1
    }
    role_columns = _infer_roles(hints, samples)
    if cells.file_offsets and "participant" not in role_columns:
        role_columns["participant"] = source.header[-1]
    role_labels: dict[str, list[str]] = {
        role: _list_labels(cells, role_columns[role])
        for role in ("target", "response", "phase")
        if role in role_columns and len(set(samples[role_columns[role]])) <= MAX_CATEGORIES
    }
    has_non_trial_rows = _has_non_trial_rows(cells, role_columns)
    return TableProfile(
        len(cells), generated_names, samples, role_columns, role_labels, has_non_trial_rows
    )


def infer_label_settings(profile: TableProfile) -> dict[str, list[str]]:
    """Return the settings `categories`, `responses` and `invalid`, where they can be inferred."""
    targets = profile.role_labels.get("target", [])
    responses = profile.role_labels.get("response", [])
    has_timeouts = _TIMEOUT_LABEL in responses and _TIMEOUT_LABEL not in targets
    return ({"invalid": [_TIMEOUT_LABEL]} if has_timeouts else {}) | _infer_categories(
        targets, responses
    )


def _infer_categories(targets: list[str], responses: list[str]) -> dict[str, list[str]]:
    if not 2 <= len(targets) <= MAX_CATEGORIES:
        return {}
    numbers = {label: number for label in targets if (number := parse_number(label)) is not None}
    if len(numbers) == len(targets):
        steps = {high - low for low, high in pairwise(sorted(numbers.values()))}
        # The reader sorts uniformly spaced numbers itself.
        return {"categories": sorted(targets, key=numbers.__getitem__)} if len(steps) > 1 else {}
    # Words have no evident order, unless they differ only by a number, as stim3 and stim4 do.
    indices = parse_indices(targets)
    if None in indices or len(set(indices)) < len(targets):
        return {}
    # Labels such as stim3 and rsp3 correspond by their number.
    response_by_index = dict(zip(parse_indices(responses), responses, strict=True))
    matched = [response_by_index[index] for index in indices if index in response_by_index]
    settings = {"categories": targets}
    if len(matched) == len(targets) and set(targets).isdisjoint(responses):
        settings["responses"] = matched
        if unmatched := [label for label in responses if label not in matched]:
            settings["invalid"] = unmatched
    return settings


def _list_labels(cells: Cells, column: str) -> list[str]:
    labels = deduplicate_labels(sort_labels(cells.read_labels(column)).names)
    return [
        label
        for label in labels
        if label.lower() not in MISSING_LABELS and not is_cell_error(label)
    ]


def _has_non_trial_rows(cells: Cells, role_columns: Mapping[str, str]) -> bool:
    """Return whether the rows without a target are those without a trial number, as in PsychoPy."""

    def find_empty_rows(role: str) -> Mask:
        return cells.read_labels(role_columns[role]).is_missing

    if not {"trial", "target"} <= set(role_columns):
        return False
    has_no_target = find_empty_rows("target")
    return bool(has_no_target.any()) and np.array_equal(has_no_target, find_empty_rows("trial"))


def _read_samples(source: TableSource) -> tuple[Cells, dict[str, list[str]]]:
    names = [
        name for name in dict.fromkeys(source.header) if name and name not in source.nested_columns
    ]
    cells = source.read_columns([source.header.index(name) for name in names])
    return cells, {name: cells.read_first_labels(name, _SAMPLE_ROW_COUNT) or [""] for name in names}


def _infer_roles(hints: Mapping[str, str], samples: Mapping[str, list[str]]) -> dict[str, str]:
    """Return the column of each role. `hints` holds, by column, the text that names its role."""
    keys = {name: re.sub(r"[\W_]", "", hint.casefold()) for name, hint in hints.items()}
    role_columns = {}
    # In reverse, so that "answer" is the target only if another column is the response.
    for role, stems in reversed(ROLE_NAMES.items()):
        spellings = (stem + suffix for stem in stems.split() for suffix in _NAME_SUFFIXES)
        matches = [name for spelling in spellings for name in keys if keys[name] == spelling]
        components = [
            name for name in keys if _get_attribute(name) in _ROLE_ATTRIBUTES.get(role, ())
        ]
        # Instruction screens and breaks have keys too, which are empty in most rows.
        filled_columns = [name for name in components if _is_mostly_filled(samples[name])]
        ambiguous = [name for name in matches if keys[name] in _AMBIGUOUS_NAMES]
        matches = [name for name in matches if name not in ambiguous]
        if not components:
            matches += ambiguous
        elif len(filled_columns) == 1:
            matches += filled_columns
        if matches:
            role_columns[role] = role if role in matches else matches[0]
            del keys[role_columns[role]]
    if "stimulus" in role_columns:
        values = [
            value
            for value in samples[role_columns["stimulus"]]
            if value.lower() not in MISSING_LABELS
        ]
        if "target" not in role_columns:  # in identification, the stimulus is the category
            role_columns["target"] = role_columns.pop("stimulus")
        elif sum(parse_number(value) is None for value in values) > len(values) / 2:
            del role_columns["stimulus"]
    return role_columns


def _is_mostly_filled(values: list[str]) -> bool:
    return sum(value.lower() in MISSING_LABELS for value in values) <= len(values) / 2


def _get_attribute(name: str) -> str:
    return name.casefold().partition(".")[2]
