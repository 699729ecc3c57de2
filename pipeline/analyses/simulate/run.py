"""Simulate one parameter set, and optionally write its trials."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from catfit.analyses.simulate.result import SimulationResult
from catfit.config.base import Settings
from catfit.config.paths import resolve_output_file
from catfit.config.reading import ModelSource, read_study
from catfit.config.study import DEFAULT_MODEL, Design, ReplicationCount
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Replications
from catfit.paradigms.base import BoundModel
from catfit.paradigms.binding import bind_study
from catfit.reporting.results import split_options

if TYPE_CHECKING:
    import pyarrow as pa

logger = logging.getLogger(__name__)


class _Arguments(Settings):
    replications: ReplicationCount


def simulate(
    model: ModelSource = DEFAULT_MODEL,
    parameters: Mapping[str, Any] | None = None,
    *,
    task: str | None = None,
    design: Design | Mapping[str, Any] | None = None,
    replications: int = 1000,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> SimulationResult:
    """Return the statistics of `replications` simulated participants.

    Args:
        model: A model's name, `FILE.py:NAME`, a `Model` or a function.
        parameters: Parameters and options. Omitted ones keep their defaults.
        task: By default, the first task that `model` supports.
        design: The keys of a study's `[design]`.
        replications: The number of simulated participants.
        seed: The seed of every random number.
        out: A .csv or .parquet file to which the trials are written.
        overwrite: Whether `out` may be replaced if it exists.

    Raises:
        InputError: An argument or the model is invalid, or `out` exists.
    """
    settings = {"fixed": dict(parameters or {})}
    bound_study = bind_study(read_study(settings, model=model, task=task, design=design, seed=seed))
    study, spec, code = bound_study.study, bound_study.model.spec, bound_study.model.code
    values = spec.resolve_values(study.fixed)
    replication_count = _Arguments(replications=replications).replications
    replication_set, candidate = (
        Replications(replication_count, study.seed),
        spec.build_candidate(values),
    )
    with code.translate_errors():
        simulator = bound_study.model.build_simulator()
        code.validate_estimator(simulator, candidate)
        if out is not None:
            _write_trials(
                bound_study.model.iter_trial_tables(candidate, replication_set), out, overwrite
            )
        estimates = simulator.estimate_statistics(candidate[None], replication_set)
    if divergence_count := int(estimates.divergence_counts[0]):
        logger.warning(
            "%d of %d replications diverged. They are included, so the statistics are unreliable.",
            divergence_count,
            replication_count,
        )
    result = SimulationResult.from_estimates(
        bound_study.model.statistics,
        estimates.values,
        estimates.standard_errors,
        **split_options(values),
        replications=replication_count,
        runaways=divergence_count,
        model=spec.name,
        task=study.task,
        seed=study.seed,
        study=study,
    )
    return result.attach_tables(
        {"trials": partial(_build_trials, bound_study.model, candidate, replication_set)}
    )


def _build_trials(model: BoundModel, candidate: Array, replication_set: Replications) -> pa.Table:
    import pyarrow as pa

    with model.code.translate_errors():
        return pa.concat_tables(map(pa.table, model.iter_trial_tables(candidate, replication_set)))


def _write_trials(tables: Iterable[Columns], out: str | os.PathLike[str], overwrite: bool) -> None:
    from catfit.storage.tables.writing import write_trials  # imports PyArrow

    write_trials(resolve_output_file(out, overwrite), tables)
