"""The Parquet tables of a description."""

from collections.abc import Mapping, Sequence

import numpy as np

from catfit.analyses.describe.groups import CellDescriptions, GroupEstimator
from catfit.analyses.describe.result import DescriptionResult, Group
from catfit.data.annotations import Annotations
from catfit.models.core.columns import Columns
from catfit.reporting.contrasts import build_contrast_columns
from catfit.reporting.results import Summary

type AxisNames = Mapping[str, Sequence[str]]


def build_tables(result: DescriptionResult, axis_names: AxisNames) -> dict[str, Columns]:
    """Return the tables of statistics, curves and contrasts, by name."""
    assert result.overall
    tables = {
        "statistics": _build_statistic_columns(result),
        **result.build_curve_columns(axis_names),
        "blocks": _build_block_columns(result.overall),
    }
    by_group = [_build_group_tables(group, axis_names) for group in result.groups]
    for name in by_group[0] if by_group else ():
        tables[name] = _stack_groups(result.groups, [parts[name] for parts in by_group])
    if result.contrasts:
        tables["contrasts"] = build_contrast_columns(result.contrasts)
    return tables


def build_participant_columns(
    annotations: Annotations, estimator: GroupEstimator, cells: CellDescriptions
) -> Columns:
    """Return one row for each sequence in each cell, with its conditions and covariates."""
    parts = [estimator.measures.build_sequence_columns(sums) for sums in cells.sums]
    parts = parts or [estimator.measures.build_sequence_columns(estimator.sums)]
    sequences = np.concatenate([indices for indices, _ in parts])
    order = np.argsort(sequences, kind="stable")
    cell_indices = np.repeat(np.arange(len(parts)), [len(indices) for indices, _ in parts])[order]
    labels = {
        name: [column[index] for index in sequences[order].tolist()]
        for name, column in annotations.build_sequence_columns().items()
    }
    for name in annotations.conditions:
        labels[name] = [cells.groups[index].levels[name] for index in cell_indices.tolist()]
    values = {
        name: np.concatenate([part[name] for _, part in parts])[order] for name in parts[0][1]
    }
    if estimator.criterion_accuracy is not None:
        values["reached_criterion"] = np.isfinite(estimator.criterion_accuracy[sequences[order]])
    return _join_columns(labels, values)


def _build_group_tables(group: Group, axis_names: AxisNames) -> dict[str, Columns]:
    curves = {name: curve for name, curve in group.curves.items() if not name.endswith("_by_block")}
    curve_tables = group.model_copy(update={"curves": curves}).build_curve_columns(axis_names)
    return {
        "groups": _build_statistic_columns(group),
        "groups_blocks": _build_block_columns(group),
        **{f"groups_{name}": columns for name, columns in curve_tables.items()},
    }


def _build_statistic_columns(summary: Summary) -> Columns:
    return {
        "statistic": list(summary.statistics),
        "value": np.array(list(summary.statistics.values()), float),
        "standard_error": np.array(list(summary.standard_errors.values()), float),
    }


def _build_block_columns(group: Group) -> Columns:
    counts = np.array(group.participants_by_block)
    columns: Columns = {"block": np.arange(len(counts)) + 1, "participants": counts}
    for name, curve in group.curves.items():
        if (measure := name.removesuffix("_by_block")) != name:
            columns[measure] = np.array(curve.values, float)
            columns[f"{measure}_standard_error"] = np.array(curve.standard_errors, float)
    return columns


def _stack_groups(groups: Sequence[Group], parts: Sequence[Columns]) -> Columns:
    """Concatenate the groups' tables, which have equal lengths, after columns of their levels."""
    row_count = len(next(iter(parts[0].values())))
    labels = {
        name: [group.levels[name] for group in groups for _ in range(row_count)]
        for name in groups[0].levels
    }
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return _join_columns(labels, values)


def _join_columns(labels: Columns, values: Columns) -> Columns:
    """Prefix `data_` to a user's column whose name conflicts with a key of `values`."""
    return {f"data_{name}" if name in values else name: labels[name] for name in labels} | values
