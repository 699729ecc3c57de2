"""A fit to the statistics of every cell of a design at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import numpy as np

from catfit.config.cell_names import add_cell, merge_cells, strip_cell
from catfit.config.study import Study, Target
from catfit.data.conditions import find_cells, format_levels
from catfit.errors import InputError, require_known
from catfit.fitting.methods.statistics.loss import compute_residuals_by_name
from catfit.fitting.methods.statistics.result import BestFit, CellFit
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import concatenate_by_name
from catfit.models.core.trials import RecordedTrials
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.paradigms.binding import BoundStudy
from catfit.paradigms.cells import ModelByCell
from catfit.paradigms.recorded import BoundTask
from catfit.reporting.document import join_names
from catfit.reporting.results import Summary


def bind_cells(bound: BoundStudy) -> BoundStudy:
    """Return `bound` with a `ModelByCell`, and its study with ranges and scales by cell.

    Raises:
        InputError: `vary` is invalid.
    """
    study, dataset, base = bound.study, bound.dataset, cast(BoundTask, bound.model)
    if not (dataset and study.conditions):
        if study.vary:
            raise InputError("vary needs conditions; name their columns as by, or remove vary")
        return bound
    annotations, trials = dataset.annotations, cast(RecordedTrials, dataset.trials)
    sequence_conditions = tuple(annotations.find_sequence_conditions())
    model = ModelByCell(
        code=base.code,
        trials=trials,
        base=base,
        cells=find_cells(annotations, trials.in_statistics),
        sequence_conditions=sequence_conditions,
        varied_names=_resolve_varied_names(study, base, sequence_conditions),
    )

    def expand[T](section: Mapping[str, T]) -> dict[str, T]:
        """Expand `section` by cell. Per-cell entries and fixed values take precedence."""
        by_cell = {
            key: section[name]
            for name in model.varied_names
            if name in section
            for key in model.expand_parameter_names([name])
            if key not in study.fixed
        }
        return by_cell | {name: section[name] for name in section if name not in model.varied_names}

    study = study.derive(
        ranges=expand(study.ranges),
        scales=expand(study.scales or {}) or None,
        vary=model.varied_names,
    )
    describe_trials = cache(partial(model.describe_trials, study.seed, annotations.people.codes))
    return replace(bound, study=study, model=model, describe_trials=describe_trials)


def summarize_cells(
    bound: BoundStudy, human: Summary | None, best: BestFit | None
) -> list[CellFit]:
    """Return each cell's part of the summaries, or nothing for a study without conditions."""
    study, model = bound.study, bound.model
    if not (isinstance(model, ModelByCell) and bound.dataset and human and best):
        return []
    people = bound.dataset.annotations.people.codes
    residuals = compute_residuals_by_name(study, best.statistics)
    return [
        CellFit(
            levels=cell.levels,
            participants=len(np.unique(people[cell.sequence_indices])),
            loss=sum(residual**2 for residual in _select_cell(residuals, cell.levels).values()),
            parameters={name: best.parameters[key] for name, key in cell.parameter_names.items()},
            human=_select_cell_summary(human, cell.levels),
            fitted=_select_cell_summary(best, cell.levels),
        )
        for cell in model.cell_models
    ]


def split_targets_by_sample(bound: BoundStudy) -> Iterator[tuple[dict[str, Target], int]]:
    """Yield the targets and the person count of each set of cells that is connected by people."""
    assert bound.dataset
    assert isinstance(bound.model, ModelByCell)
    samples: list[tuple[dict[str, Target], set[int]]] = []
    for cell in bound.model.cell_models:
        cell_targets = _select_cell(bound.study.targets, cell.levels)
        if not (targets := merge_cells([cell.levels], [cell_targets])):
            continue
        people = set(bound.dataset.annotations.people.codes[cell.sequence_indices].tolist())
        disjoint_samples = []
        for other_targets, other_people in samples:
            if people.isdisjoint(other_people):
                disjoint_samples.append((other_targets, other_people))
            else:
                targets, people = other_targets | targets, other_people | people
        samples = [*disjoint_samples, (targets, people)]
    yield from ((targets, len(people)) for targets, people in samples)


def build_cell_curve_columns(cells: Sequence[CellFit], paradigm: Paradigm) -> dict[str, Columns]:
    """Return a long table of each fitted curve, in which the column `cell` has the levels."""
    tables: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for cell in cells:
        for name, columns in cell.fitted.build_curve_columns(paradigm.curves).items():
            labels = np.full(len(columns["value"]), format_levels(cell.levels))
            tables[name].append({"cell": labels, **columns})
    return {name: concatenate_by_name(parts) for name, parts in tables.items()}


def describe_shared_parameters(study: Study) -> Iterator[str]:
    """Yield a finding on which parameters the cells share, if there are conditions."""
    if study.vary:
        yield (
            f"The cells share every parameter but {join_names(study.vary)}. A difference between "
            "best values is no test; --uncertainty gives its interval."
        )
    elif study.conditions:
        yield (
            "The cells share every parameter, so only their trials make the model differ between "
            "them. --vary frees parameters by condition."
        )


def _resolve_varied_names(
    study: Study, model: BoundModel, sequence_conditions: tuple[str, ...]
) -> tuple[str, ...]:
    """Return `study.vary` in the order of the model's parameters."""
    varied_names = study.vary or []
    for name in varied_names:
        require_known(name, model.spec.parameter_names, f"parameter of {model.spec.name} to vary")
        if name in model.inactive_parameters:
            raise InputError(f"vary: {name} has no effect in this task and design; remove it")
        if name in study.fixed:
            raise InputError(f"{name} is both fixed and listed in vary; keep one")
    if varied_names and not sequence_conditions:
        raise InputError(
            f"vary: {join_names(study.conditions)} changes within a participant's trials, over "
            "which a learner keeps its parameters; remove vary, or if learning starts afresh in "
            "each condition, name that column as problem under [data.columns]"
        )
    return tuple(name for name in model.spec.parameter_names if name in varied_names)


def _select_cell[T](values: Mapping[str, T], levels: Mapping[str, str]) -> dict[str, T]:
    """Return the `values` of one cell, with the cell suffix removed from the keys."""
    return {
        strip_cell(name): value
        for name, value in values.items()
        if name == add_cell(strip_cell(name), levels)
    }


def _select_cell_summary(summary: Summary, levels: Mapping[str, str]) -> Summary:
    return Summary(**{n: _select_cell(getattr(summary, n), levels) for n in Summary.model_fields})
