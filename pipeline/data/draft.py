"""Draft a study for a table, as commented TOML for its user to check."""

import logging
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from catfit.config.data import Data
from catfit.data.column_inference import (
    ROLE_NAMES,
    TableProfile,
    infer_label_settings,
    profile_table,
)
from catfit.data.labels import join_truncated, parse_number
from catfit.data.ordered import load_ordered_trials
from catfit.errors import InputError
from catfit.storage.tables.source import TableFormat

logger = logging.getLogger(__name__)

_MAX_LISTED_VALUES, _MAX_LISTED_LABELS, _MAX_LABEL_LENGTH = 5, 30, 30
_EXAMPLE_SETTINGS = """\
# delimiter = ";"  # detected if left out
# decimal = ","
# encoding = "shift_jis"  # UTF-8, UTF-16 and Windows-1252 are detected
# sheet = "trials"
# keep = { group = "control", rt = { above = 200, below = 5000 } }  # only these rows
# drop = { participant = ["pilot1", "pilot2"] }
# not_trials = { screen = ["instructions", "fixation"] }  # left out, and they leave no gap
# practice = { phase = "practice" }  # learned from, but not scored
# study_only = { phase = "study" }  # the label was shown, and no response is scored
# no_feedback = { phase = "test" }  # scored, but not learned from
# sessions = ["pre", "post"]  # in order, where they are neither numbers nor dates
# categories = ["short", "medium", "long"]  # the targets' labels, from lowest to highest
# responses = ["s", "m", "l"]  # each category's response label, or a table of those by set
# invalid = ["timeout"]  # responses that are not scored
# unknown_responses = "invalid"  # so are all responses that name no category
# correction_trials = true  # a trial that repeats an error's is not scored; detected if left out
# scale = "log"
# borders = [10, 20, 30, 40]  # in your units, the two outer ones included
# stimuli = [15, 25, 35]  # each category's one stimulus, in your units, or "centres"
# choices = [12, 18, 22, 28, 32, 38]  # production: the only responses possible
# resolution = 1  # production: the step in which responses were recorded
# block_size = 40
# assumed_practice = 2  # labelled exemplars of each category, instead of a head start
# by = ["condition"]  # columns whose levels are described and fitted separately
# covariates = ["age"]  # columns that are copied to the tables of participants
# extra = ["cue"]  # further columns for your own learners and statistics
# criterion = { blocks = 2, accuracy = 1.0 }  # where training ended at a criterion"""
_EXAMPLE_OBSERVER = """
# For classification by discrete features, and catfit observe:
# [observer]
# features = ["size", "shape"]
# parents = { shape = ["size"] }
# by = ["condition"]
#
# [data.recode.item]  # where one column stands for several features
# into = ["size", "shape"]
# values = { a = ["small", "round"], b = ["large", "square"] }"""
_EXAMPLE_FILE = '# file = "trials.csv"  # name the table\'s file, or pass the table as data'
_TASKS = '"classification", "production", or "categorization" for accuracy alone'
_GUESS_COMMENTS = {
    "categories": "they must run from lowest to highest",
    "responses": "one for each category, in the same order",
    "invalid": "these match no category",
    "practice": "learned from, but not scored",
    "not_trials": "these rows have neither a trial number nor a target",
}
_MISSING_ROLE_COMMENTS = {
    "trial": "the rows are in the order of the trials",
    "stimulus": "no name suggests a column of stimulus values; name it if there is one",
}


_REQUIRED_ROLE_ADVICE = {
    "participant": 'name the column of the participants, or set it to "" if there is only one',
    "target": "name the column of the correct categories",
    "response": "name the column of the responses",
}


def draft_study(
    table: Any, file_setting: str | None, encoding: str | None = None, sheet: str | None = None
) -> str:
    """Return the text of a study for `table`, and log what it leaves blank.

    Args:
        table: The `Path` of a file or pattern, a DataFrame or an Arrow table.
        file_setting: That path, as the study's `data.file` should spell it, or None.
        encoding: The encoding of a text file.
        sheet: The sheet, or other table, to read in a file that has several.

    Raises:
        InputError: The table cannot be read.
    """
    options = {name: value for name, value in (("encoding", encoding), ("sheet", sheet)) if value}
    data = Data.parse(options)
    profile = profile_table(table, TableFormat(encoding=data.encoding, sheet=data.sheet))
    settings = "\n".join([*_format_settings(profile, options), "", *_format_columns(profile)])
    section = tomllib.loads(f"[data]\n{settings}")["data"]
    task = _infer_task(table, section)
    blanks = list(_list_blanks(section, profile, task))
    for blank in blanks:
        logger.warning("To fill in: %s", blank)
    lines = [
        "# A study drafted by catfit init. Check each line that is marked as a guess.",
        "# Settings after a # are examples: remove the # and put in your own values.",
        "#",
        *_format_summary(profile),
        "",
        *(f"# TO FILL IN: {blank}" for blank in blanks),
        f'task = "{task}"  # a guess: {_TASKS}'
        if task
        else f'# task = "classification"  # {_TASKS}',
        "",
        "[data]",
        f"file = {_format_string(file_setting)}" if file_setting else _EXAMPLE_FILE,
        settings,
        _EXAMPLE_OBSERVER,
    ]
    return "\n".join(lines) + "\n"


def _format_summary(profile: TableProfile) -> Iterator[str]:
    """Studies are shared, so show no value of `participant` or of a column that is not read."""
    columns = {role: name for role, name in profile.role_columns.items() if role != "participant"}
    if columns.get("phase", "").lower() != "phase" and not _find_practice_labels(profile):
        columns.pop("phase", None)
    yield f"# The table has {profile.row_count:,} rows. Its columns, and some of the first values:"
    for name, values in profile.samples.items():
        if name in columns.values():
            examples = _format_examples(list(dict.fromkeys(values)), _MAX_LISTED_VALUES)
            yield f"#   {_format_string(name)}: {examples}"
        else:
            yield f"#   {_format_string(name)}"
    for role, labels in profile.role_labels.items():
        if role in columns:
            yield f"# The labels of the {role}: {_format_examples(labels, _MAX_LISTED_LABELS)}"


def _find_practice_labels(profile: TableProfile) -> list[str]:
    return [label for label in profile.role_labels.get("phase", ()) if label.lower() == "practice"]


def _infer_task(table: Any, section: dict[str, Any]) -> str | None:
    """Return the task with which the drafted `[data]` section loads, or None if it does not."""
    try:
        return load_ordered_trials(Data.parse(section), table).task
    except InputError:  # it is not quoted in the draft, as it may name participants
        return None


def _list_blanks(section: dict[str, Any], profile: TableProfile, task: str | None) -> Iterator[str]:
    for role, advice in _REQUIRED_ROLE_ADVICE.items():
        if role not in profile.role_columns:
            yield f"{role} under [data.columns]: {advice}."
    if "trial" not in profile.role_columns:
        yield "trial under [data.columns], unless the rows are in order and none is missing."
    if task:
        return
    targets = profile.role_labels.get("target", [])
    if None in map(parse_number, targets) and "categories" not in section:
        yield "categories: list the target's labels, from lowest to highest."
    if "stimulus" not in profile.role_columns:
        yield "if stimuli were shown, name their column as stimulus, or set stimuli."
    yield "task. The table does not load as ordered categories yet; catfit describe says why."


def _format_settings(profile: TableProfile, options: dict[str, str]) -> Iterator[str]:
    yield from (f"{name} = {_format_string(value)}" for name, value in options.items())
    if profile.generated_names:
        names = _format_array(profile.generated_names)
        yield f"names = {names}  # a guess: the file seems to have no header"
    columns = profile.role_columns
    guesses = {
        name: _format_array(labels) for name, labels in infer_label_settings(profile).items()
    }
    if (labels := _find_practice_labels(profile)) and columns["phase"].lower() != "phase":
        guesses["practice"] = f"{{ {_format_string(columns['phase'])} = {_format_array(labels)} }}"
    if profile.has_non_trial_rows:
        guesses["not_trials"] = f'{{ {_format_string(columns["trial"])} = "" }}'
    for name, value in guesses.items():
        yield f"{name} = {value}  # a guess: {_GUESS_COMMENTS[name]}"
    for line in _EXAMPLE_SETTINGS.splitlines():
        if line.split()[1] not in guesses | options:
            yield line


def _format_columns(profile: TableProfile) -> Iterator[str]:
    yield "[data.columns]"
    for role in (role for role in ROLE_NAMES if role != "phase"):
        if role in profile.role_columns:
            comment = "a guess: the category that feedback named" if role == "target" else "a guess"
            yield f"{role} = {_format_string(profile.role_columns[role])}  # {comment}"
        elif role in _MISSING_ROLE_COMMENTS:
            yield f'{role} = ""  # a guess: {_MISSING_ROLE_COMMENTS[role]}'
        elif role == "block":
            yield '# block = "..."'
        else:
            yield f'# {role} = "..."  # needed: {_REQUIRED_ROLE_ADVICE[role]}'
    yield '# response_time = "..."'
    yield '# problem = "..."  # where each participant learns several, each from the start'
    yield '# session = "..."  # where trial or block numbers restart in each'
    yield '# set = "..."  # where borders, stimuli, categories or responses are given for each'


def _format_string(text: str) -> str:
    """Return a TOML string that escapes all unprintable characters, so it is safe in a comment."""
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # TOML cannot represent a surrogate
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    escaped = (
        character if character.isprintable() else f"\\U{ord(character):08X}" for character in text
    )
    return f'"{"".join(escaped)}"'


def _format_array(labels: Iterable[str]) -> str:
    return f"[{', '.join(map(_format_string, labels))}]"


def _format_examples(labels: Sequence[str], max_count: int) -> str:
    shortened = [
        label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"
        for label in labels[: max_count + 1]
    ]
    return join_truncated(list(map(_format_string, shortened)), max_count)
