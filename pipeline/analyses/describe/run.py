"""Compute the statistics of a table of trials."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from catfit.analyses.describe.findings import (
    compute_last_block_test_proportion,
    describe_attrition,
    describe_phases,
)
from catfit.analyses.describe.groups import GroupEstimator
from catfit.analyses.describe.result import DescriptionResult
from catfit.analyses.describe.tables import build_participant_columns, build_tables
from catfit.config.identity import compute_identity
from catfit.config.reading import override_conditions, read_study_or_table
from catfit.config.study import Study
from catfit.data.dataset import Dataset
from catfit.paradigms.binding import bind_study
from catfit.paradigms.categorization import convert_to_categorization
from catfit.paradigms.recorded import BoundTask
from catfit.reporting.results import TableSource

_USED_KEYS = ("task", "seed", "data", "statistics")


def describe(
    trials: Any,
    *,
    data: Any = None,
    task: str | None = None,
    by: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> DescriptionResult:
    """Return the statistics of recorded trials, with bootstrap standard errors.

    Args:
        trials: A path or a DataFrame, or a study that specifies how to read its file or `data`.
        data: A table in place of the study's.
        task: By default it is inferred from the table.
        by: The condition columns, in place of `data.by`. Each combination of their levels is
            described in `groups`, and compared in `contrasts`.
        out: A run directory for a report, figures and tables. The result is also logged to MLflow.
        overwrite: Whether to replace another run in `out`.

    Raises:
        InputError: The study or the table is invalid.
    """
    study, table = read_study_or_table(trials, data, task=task)
    study = override_conditions(convert_to_categorization(study), by)
    settings = {
        key: value for key, value in study.get_explicit_values().items() if key in _USED_KEYS
    }
    bound = bind_study(Study.parse(settings), table)
    model, dataset = cast(BoundTask, bound.model), bound.dataset
    assert dataset
    names = [name for name, statistic in model.statistics.items() if statistic.is_observable]
    custom_statistics = model.code.load_statistics()
    if custom_statistics:  # they need not be thread-safe, and the result is cached
        bound.describe_trials()
    with ThreadPoolExecutor(1) as executor:
        # The kernels release the GIL, so all trials and the cells are described concurrently.
        future = executor.submit(bound.describe_trials)
        estimator = GroupEstimator(dataset, model.task, custom_statistics, bound.study.seed)
        with model.code.translate_errors():
            cells = estimator.describe_cells(names)
    description = future.result()
    assert description
    overall, has_errors = estimator.describe_all_trials(), dataset.report.participants > 1
    noun = "participant-problem pair" if dataset.annotations.problems else "participant"
    result = DescriptionResult.from_estimates(
        names,
        description.values,
        description.standard_errors,
        findings=[
            *([] if has_errors else ["With one participant there are no standard errors."]),
            *describe_attrition(estimator, dataset.settings.criterion, noun),
            *describe_phases(estimator.sums),
        ],
        data=dataset.report,
        study=bound.study,
        overall=overall,
        groups=cells.groups,
        contrasts=cells.contrasts,
        last_block_has_test=compute_last_block_test_proportion(estimator.sums) > 0,
    )
    if result.is_carried_forward:
        curves = {"accuracy_by_block": overall.curves["accuracy_by_block"]}
        result = result.model_copy(update={"curves": result.curves | curves})
    tables = build_tables(result, bound.paradigm.curves)
    tables["participants"] = build_participant_columns(dataset.annotations, estimator, cells)
    if out is None:
        return result.attach_tables(tables)
    return _store(result, dataset, tables, out, overwrite)


def _store(
    result: DescriptionResult,
    dataset: Dataset[Any],
    tables: Mapping[str, TableSource],
    out: str | os.PathLike[str],
    overwrite: bool,
) -> DescriptionResult:
    # These are slow to import, and needed only with `out`.
    from catfit.analyses.describe import responses
    from catfit.execution.options import RunOptions
    from catfit.execution.run import open_run

    if dataset.report.scored <= responses.MAX_TRIAL_COUNT:
        means = responses.compute_response_means(dataset)
        tables = {**tables, responses.TRIAL_MEANS: means.to_table}
    else:
        finding = (
            "The figures by target, stimulus and participant are omitted for more than "
            f"{responses.MAX_TRIAL_COUNT:,} responses. To get them, select a part with data.keep."
        )
        result = result.add_findings([finding])
    settings = compute_identity(result.study)
    identity = {key: settings[key] for key in (*_USED_KEYS, "plugins_sha256")}
    with open_run("describe", identity, RunOptions(out, overwrite)) as run:
        return run.store_result(result.attach_tables(tables))
