"""Contrasts between the cells of a design, with intervals that treat people as the sample."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array
from catfit.models.statistics.jackknife import Jackknife, compute_weighted_sum
from catfit.reporting.document import MISSING_CELL, Table, format_number
from catfit.reporting.results import Result, to_json_value

CONFIDENCE_LEVEL = 0.95
MAX_PAIRED_LEVELS = 8  # a column with more levels has each compared with its first only
_MAX_TABLE_ROWS = 20

type Levels = Mapping[str, str]
type Kind = Literal["main", "interaction", "simple"]
type Design = Literal["between", "within", "mixed"]


class Contrast(Result):
    """A weighted sum of one statistic over cells, with its 95% interval from `low` to `high`.

    Attributes:
        kind: "main" is a difference between two levels, and "interaction" a difference of such
            differences; both are unweighted means over the other columns. "simple" is a difference
            at fixed levels of the other columns.
        columns: The conditions whose levels it compares.
        weights: By the index of the cell.
        design: Whether `columns` vary between people, within people, or both (mixed).
    """

    statistic: str
    label: str
    kind: Kind
    columns: list[str]
    weights: dict[int, float]
    design: Design
    estimate: float | None
    standard_error: float | None
    degrees_of_freedom: float | None
    low: float | None
    high: float | None
    p_value: float | None


class _Comparison(NamedTuple):
    label: str
    kind: Kind
    columns: list[str]
    weights: dict[int, float]


def compute_contrasts(
    levels: Sequence[Levels],
    people: Sequence[NDArray[np.integer]],
    samples: Sequence[Jackknife],
    names: Sequence[str],
) -> list[Contrast]:
    """Return each contrast for each of the statistics `names` that is defined in its cells.

    Args:
        levels: By cell, the label of each column.
        people: By cell, the indices of its people.
        samples: By cell, the estimates of `names`.
    """
    from scipy.special import stdtr, stdtrit  # slow to import

    is_member = np.zeros((len(people), max(indices.max() for indices in people) + 1), np.float32)
    for cell, indices in enumerate(people):
        is_member[cell, indices] = 1
    shared_counts = is_member @ is_member.T
    contrasts = []
    for label, kind, columns, weights in _iter_comparisons(levels):
        components = _find_components(list(weights), shared_counts)
        values, errors, degrees_of_freedom = compute_weighted_sum(
            [[(weights[cell], samples[cell]) for cell in cells] for cells in components]
        )
        margins = errors * stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
        with np.errstate(all="ignore"):
            p_values = 2 * stdtr(degrees_of_freedom, -np.abs(values / errors))
        numbers = [values, errors, degrees_of_freedom, values - margins, values + margins, p_values]
        design = _classify_design(levels, columns, components)
        contrasts += [
            Contrast(
                statistic=name,
                label=label,
                kind=kind,
                columns=columns,
                weights=weights,
                design=design,
                estimate=estimate,
                standard_error=error,
                degrees_of_freedom=df,
                low=low,
                high=high,
                p_value=p_value,
            )
            for name, (estimate, error, df, low, high, p_value) in zip(
                names, to_json_value(np.transpose(numbers)), strict=True
            )
            if estimate is not None
        ]
    return contrasts


def contrast_means(
    levels: Sequence[Levels],
    cells: NDArray[np.integer],
    people: NDArray[np.integer],
    values: Mapping[str, Array],
) -> list[Contrast]:
    """Return the contrasts between the cells' means of `values`, ignoring NaN.

    `cells`, `people` and each of `values` have one entry per observation. No cell may be empty.
    """
    table, samples = np.column_stack(list(values.values())), []
    for cell in range(len(levels)):
        rows = table[cells == cell]
        units, indices = np.unique(people[cells == cell], return_inverse=True)
        sums = np.zeros((len(units), 2, len(values)))
        np.add.at(sums, indices, np.stack([np.nan_to_num(rows), ~np.isnan(rows)], axis=1))
        samples.append(Jackknife.from_ratios(units.astype(np.intp), sums[:, 0], sums[:, 1]))
    return compute_contrasts(levels, [sample.units for sample in samples], samples, list(values))


def build_contrast_table(contrasts: Sequence[Contrast], statistic: str) -> Table:
    """Return the main effects, the interactions and the last column's simple effects."""
    available = [contrast for contrast in contrasts if contrast.statistic == statistic]
    columns = next((contrast.columns for contrast in available if contrast.kind == "simple"), [])
    selected = [item for item in available if item.kind != "simple" or item.columns == columns]
    spec = "z.3f" if all(abs(contrast.estimate or 0) < 10 for contrast in selected) else "z.1f"
    rows = [
        (
            contrast.label,
            format_number(contrast.estimate, spec),
            MISSING_CELL
            if contrast.low is None
            else f"{contrast.low:{spec}} to {contrast.high:{spec}}",
            format_number(contrast.degrees_of_freedom, ".1f"),
            contrast.design,
        )
        for contrast in selected[:_MAX_TABLE_ROWS]
    ]
    note = "The intervals are not corrected for multiple comparisons."
    if len(available) > len(rows):
        note += f" These are {len(rows)} of {len(available):,}; the contrasts table has them all."
    header = ("contrast", "difference", f"{CONFIDENCE_LEVEL:.0%} interval", "df", "design")
    return Table(f"Contrasts of {statistic}", header, rows, note)


def build_contrast_columns(contrasts: Sequence[Contrast]) -> Columns:
    """Return the columns of the table `contrasts`."""
    names = [name for name in Contrast.model_fields if name not in ("columns", "weights")]
    return {name: [getattr(contrast, name) for contrast in contrasts] for name in names}


def _iter_comparisons(levels: Sequence[Levels]) -> Iterator[_Comparison]:
    """Yield the main effects, the two-way interactions, and the simple effects."""
    columns = [column for column in levels[0] if len({cell[column] for cell in levels}) > 1]
    for order in (1, 2):
        for factors in combinations(columns, order):
            for label, strata in _iter_differences(levels, columns, factors):
                weights = {
                    cell: sign / len(strata)
                    for signs in strata.values()
                    for cell, sign in signs.items()
                }
                yield _Comparison(
                    label, "main" if order == 1 else "interaction", list(factors), weights
                )
    for column in reversed(columns) if len(columns) > 1 else ():
        for label, strata in _iter_differences(levels, columns, (column,)):
            for stratum, signs in strata.items():
                yield _Comparison(f"{label} at {', '.join(stratum)}", "simple", [column], signs)


def _iter_differences(
    levels: Sequence[Levels], columns: Sequence[str], factors: Sequence[str]
) -> Iterator[tuple[str, dict[tuple[str, ...], dict[int, float]]]]:
    """Yield a label and signs by cell, for each choice of two levels of each of `factors`.

    The signs are grouped by stratum, a combination of the other columns' levels. A stratum that
    lacks one of the cells is omitted.
    """
    strata = defaultdict[tuple[str, ...], dict[tuple[str, ...], int]](dict)
    for index, cell in enumerate(levels):
        stratum = tuple(f"{column}={cell[column]}" for column in columns if column not in factors)
        strata[stratum][tuple(cell[factor] for factor in factors)] = index
    signs = np.prod(list(product((-1.0, 1.0), repeat=len(factors))), axis=1).tolist()
    for pairs in product(*(_list_level_pairs(levels, factor) for factor in factors)):
        corners = list(product(*pairs))
        complete = {
            stratum: {cells[corner]: sign for corner, sign in zip(corners, signs, strict=True)}
            for stratum, cells in strata.items()
            if all(corner in cells for corner in corners)
        }
        terms = [
            f"{factor}: {second} − {first}"
            for factor, (first, second) in zip(factors, pairs, strict=True)
        ]
        if complete:
            yield terms[0] if len(terms) == 1 else f"({') × ('.join(terms)})", complete


def _list_level_pairs(levels: Sequence[Levels], column: str) -> list[tuple[str, str]]:
    labels = list(dict.fromkeys(cell[column] for cell in levels))
    if len(labels) > MAX_PAIRED_LEVELS:
        return [(labels[0], label) for label in labels[1:]]
    return list(combinations(labels, 2))


def _find_components(cells: list[int], shared_counts: NDArray[np.float32]) -> list[list[int]]:
    """Partition `cells` into the smallest sets that have no person in common."""
    components: list[list[int]] = []
    for cell in cells:
        linked = [members for members in components if shared_counts[cell, members].any()]
        components = [members for members in components if members not in linked]
        components.append([*(member for members in linked for member in members), cell])
    return components


def _classify_design(
    levels: Sequence[Levels], columns: Sequence[str], components: list[list[int]]
) -> Design:
    is_within = [
        any(len({levels[cell][column] for cell in cells}) > 1 for cells in components)
        for column in columns
    ]
    return "within" if all(is_within) else "mixed" if any(is_within) else "between"
