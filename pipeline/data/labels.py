"""Match and sort the labels in a table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from catfit.storage.tables.cells import MISSING_LABELS, Labels, is_cell_error, to_label

_MAX_LISTED_CATEGORIES = 15


def parse_number(label: str) -> float | None:
    """Return the value of `label`, which may have a decimal comma, or None if it is not numeric."""
    match = re.fullmatch(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d{1,2})?", label, re.I | re.A)
    return float(label.replace(",", ".")) if match else None


def parse_indices(labels: Sequence[str]) -> list[float | None]:
    """Return the number in each label, or None where it has none.

    If no label is a number, they may share the text around their numbers, as trl007 and trl008 do.
    """
    numbers = [parse_number(label) for label in labels]
    if any(number is not None for number in numbers):
        return numbers
    matches = [re.fullmatch(r"(\D*)([0-9]{1,15})(\D*)", label) for label in labels]
    affix_counts = Counter(match.group(1, 3) for match in matches if match)
    affixes = max(affix_counts, key=affix_counts.__getitem__, default=None)
    return [
        float(match[2]) if match and match.group(1, 3) == affixes else None for match in matches
    ]


def _strip_zero_fraction(label: str) -> str:
    """Convert 3.0 to 3. Leading zeros are kept: 011 is not 11."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", to_label(label))


def _get_match_key(label: str) -> str:
    return _strip_zero_fraction(label).casefold()


def deduplicate_labels(labels: Iterable[str]) -> list[str]:
    """Return `labels` in their order, with a single entry for 3 and 3.0."""
    return list(dict.fromkeys(map(_strip_zero_fraction, labels)))


def match_labels(labels: Labels, known_labels: Sequence[str]) -> NDArray[np.int32]:
    """Return each row's index in `known_labels`, or -1.

    Without an exact match, letter case and a trailing `.0` are ignored where that is unambiguous.
    """
    key_counts = Counter(map(_get_match_key, known_labels))
    index_by_label = {label: index for index, label in enumerate(known_labels)}
    index_by_key = {
        key: index
        for label, index in index_by_label.items()
        if key_counts[key := _get_match_key(label)] == 1
    }
    indices = [
        index_by_label.get(name, index_by_key.get(_get_match_key(name), -1))
        for name in labels.names
    ]
    return np.array(indices, np.int32)[labels.codes]


def normalize_spelling(label: str) -> str:
    """Normalize the case and character width of `label`, and strip a trailing point or `.0`."""
    return _get_match_key(normalize("NFKC", label)).rstrip(".") or label


def find_similar_labels(labels: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two labels that may be spellings of the same one, if there are any."""
    label_by_spelling: dict[str, str] = {}
    for label in labels:
        if (first_label := label_by_spelling.setdefault(normalize_spelling(label), label)) != label:
            return first_label, label
    return None


def get_natural_sort_key(label: str) -> tuple[list[str], str]:
    """Return a sort key by which 2 precedes 10."""
    parts = re.split(r"([0-9]+)", label)
    return [part.zfill(24) if index % 2 else part for index, part in enumerate(parts)], label


def sort_labels(labels: Labels) -> Labels:
    """Recode `labels` with their names in natural order, which the order of rows cannot affect."""
    codes = sorted(
        range(len(labels.names)), key=lambda code: get_natural_sort_key(labels.names[code])
    )
    names = [labels.names[code] for code in codes]
    return Labels(np.argsort(codes).astype(np.int32)[labels.codes], names)


def sort_levels(labels: Labels) -> Labels:
    """Recode `labels` in numeric order if all are numbers, so that 0.25 precedes 0.5."""
    numbers = [parse_number(name) for name in labels.names]
    if None in numbers:
        return labels
    codes = np.argsort(np.array(numbers), kind="stable")
    names = [labels.names[code] for code in codes.tolist()]
    return Labels(np.argsort(codes).astype(np.int32)[labels.codes], names)


def combine_labels(parts: Sequence[Labels]) -> Labels:
    """Label each row by the combination of `parts`, as in `site A / 12`.

    If a part is missing or a spreadsheet error, the combination has that part's label alone.
    """
    combined, *remaining_parts = parts
    for part in remaining_parts:
        keys = combined.codes * np.int64(len(part.names)) + part.codes
        encoded = pa.array(keys).dictionary_encode()
        pairs = (divmod(key, len(part.names)) for key in encoded.dictionary.to_pylist())
        names = [_join_labels(combined.names[left], part.names[right]) for left, right in pairs]
        combined = Labels(encoded.indices.to_numpy(), names)
    return combined


def _join_labels(*labels: str) -> str:
    unusable = (
        label for label in labels if label.lower() in MISSING_LABELS or is_cell_error(label)
    )
    return next(unusable, " / ".join(labels))


def join_truncated(texts: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` of `texts` with commas, and mark an omission with an ellipsis."""
    return ", ".join([*texts[:max_count], "…"] if len(texts) > max_count else texts)


def format_categories(categories: Sequence[str]) -> str:
    """List `categories` for an error message."""
    return f"the categories are {join_truncated(categories, _MAX_LISTED_CATEGORIES)}"
