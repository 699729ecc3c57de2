"""Sample each model's ranges, and count the patterns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Annotated, Any, Unpack

from pydantic import Field

from catfit.analyses.map.counts import PatternCounts
from catfit.analyses.map.patterns import PatternSet
from catfit.analyses.map.report import iter_map_findings
from catfit.analyses.map.result import MapResult, ModelMap, PatternExample
from catfit.analyses.map.sampling import (
    BLOCK_SIZE,
    MapPlan,
    confirm_examples,
    sample_acceptable_island,
    sample_block,
)
from catfit.analyses.models import compute_identities, reject_conditions, resolve_for_models
from catfit.analyses.proportions import estimate_proportion
from catfit.config.base import Settings
from catfit.config.reading import ModelSource, Overrides, StudySource, read_study
from catfit.errors import InputError
from catfit.execution.executor import Executor, call_all
from catfit.execution.jobs import TableJobs
from catfit.execution.options import OutputLocation, RunOptions
from catfit.execution.run import Run, open_run
from catfit.fitting.findings import describe_criterion
from catfit.fitting.resolution import resolve_study
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.uncertainty.density import ISLAND_COUNT
from catfit.models.core.columns import Columns, Row
from catfit.models.core.estimates import COARSE_GROUP_COUNT
from catfit.storage.arrow import split_by_fit


class _Arguments(Settings):
    candidates: Annotated[int, Field(ge=1, le=100_000_000)]


def map_patterns(
    study: StudySource = None,
    *,
    models: Sequence[ModelSource] | None = None,
    candidates: int = 100_000,
    patterns: Mapping[str, str] | None = None,
    data: Any = None,
    out: OutputLocation = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
    **overrides: Unpack[Overrides],
) -> MapResult:
    """Return the proportion of each model's ranges that shows each qualitative pattern.

    The other arguments and the errors are those of `fit`.

    Args:
        models: By default, the study's model.
        candidates: The size of the uniform sample, per model.
        patterns: Conditions by name, which are added to the study's.
    """
    options = RunOptions(out, overwrite, workers, address, progress)
    candidate_count = _Arguments(candidates=candidates).candidates
    user_study = read_study(study, patterns=patterns, **overrides)
    reject_conditions(user_study, "map")
    resolved_studies = {
        label: _resolve_for_statistics(resolved, data)
        for label, resolved in resolve_for_models(user_study, models, data, False).items()
    }
    plan = _build_plan(list(resolved_studies.values()), user_study.patterns, candidate_count)
    identity = {
        "models": compute_identities(resolved_studies),
        "candidates": candidate_count,
        "patterns": user_study.patterns,
    }
    with open_run("map", identity, options) as run:
        if stored := run.load_result(MapResult):
            return run.reuse_result(stored)
        findings = describe_criterion(user_study)
        return run.compute_result(
            lambda executor: _compute_map(resolved_studies, plan, run, executor).add_findings(
                findings
            )
        )


def _resolve_for_statistics(resolved: ResolvedStudy, table: Any) -> ResolvedStudy:
    study = resolved.method.derive_statistics_study(resolved.study)
    return resolve_study(study, table, needs_targets=False) if study else resolved


def _build_plan(
    resolved_studies: Sequence[ResolvedStudy], patterns: Mapping[str, str], candidate_count: int
) -> MapPlan:
    first, models = resolved_studies[0], [resolved.model for resolved in resolved_studies]
    if first.study.search.replications < COARSE_GROUP_COUNT:
        raise InputError(
            f"search.replications: a map needs at least {COARSE_GROUP_COUNT}, for standard errors"
        )
    statistic_names = [
        name for name in first.model.statistics if all(name in model.statistics for model in models)
    ]
    parameter_names = dict.fromkeys(name for model in models for name in model.spec.parameter_names)
    pattern_set = PatternSet(first.paradigm.patterns, patterns, statistic_names)
    for column in (f"{name}_margin" for name in pattern_set.conditions):
        if column in (*parameter_names, *statistic_names):
            raise InputError(f"name {column!r} conflicts with the margin of a pattern; rename it")
    return MapPlan(pattern_set, list(parameter_names), candidate_count)


def _compute_map(
    resolved_studies: Mapping[str, ResolvedStudy], plan: MapPlan, run: Run, executor: Executor
) -> MapResult:
    labels, first = list(resolved_studies), next(iter(resolved_studies.values()))
    problems = [
        replace(resolved.build_problem(), fit_id=fit_id)
        for fit_id, resolved in enumerate(resolved_studies.values())
    ]

    def sample_and_count(
        table_name: str, sample: Callable[..., Columns], group_count: int, unit: str
    ) -> list[PatternCounts]:
        def build_job(fit_id: int, group: int) -> Callable[[], Columns]:
            return partial(sample, problems[fit_id], plan, group)

        fit_ids = range(len(problems))
        jobs = TableJobs(run.directory, table_name, fit_ids, group_count, build_job, unit)
        run.run_jobs(jobs, executor)
        counts = [PatternCounts(problem.space, plan.patterns, group_count) for problem in problems]
        for part in run.directory.list_parts(table_name):
            for fit_id, rows in split_by_fit(run.directory.read_part(part).sort_by("fit_id")):
                counts[fit_id].add_rows(rows)
        return counts

    block_count, has_targets = (
        math.ceil(plan.candidate_count / BLOCK_SIZE),
        bool(first.study.targets),
    )
    block_unit, island_count = (
        f"blocks of {BLOCK_SIZE} candidates",
        ISLAND_COUNT if has_targets else 0,
    )
    overall = sample_and_count("candidates", sample_block, block_count, block_unit)
    acceptable = sample_and_count("acceptable", sample_acceptable_island, island_count, "islands")
    example_tasks = (
        partial(confirm_examples, problem, plan.patterns, counts.get_example_candidates())
        for problem, *regions in zip(problems, overall, acceptable, strict=True)
        for counts in regions
    )
    examples = batched(call_all(executor, *example_tasks), 2, strict=True)
    models = list(map(_summarize_model, labels, overall, acceptable, examples, strict=True))

    run.directory.write_table("fits", {"fit_id": list(range(len(labels))), "model": labels})
    run.directory.write_rows("shares", [row for model in models for row in _iter_share_rows(model)])
    slice_rows = [
        {"model": label, **row}
        for label, counts in zip(labels, overall, strict=True)
        for row in counts.iter_slice_rows()
    ]
    run.directory.write_rows("slices", slice_rows)
    return MapResult(
        studies={label: resolved.study for label, resolved in resolved_studies.items()},
        data=first.data_report,
        candidates=plan.candidate_count,
        patterns=plan.patterns.conditions,
        models=models,
        findings=list(iter_map_findings(models, has_targets)),
    )


def _summarize_model(
    label: str,
    overall: PatternCounts,
    acceptable: PatternCounts,
    examples: Sequence[Mapping[str, PatternExample]],
) -> ModelMap:
    return ModelMap(
        model=label,
        runaway=estimate_proportion(overall.divergence_counts, overall.candidate_counts),
        acceptable_candidates=overall.acceptable_count,
        overall=overall.compute_frequencies(examples[0]),
        acceptable_draws=acceptable.candidate_counts.sum(),
        among_acceptable=acceptable.compute_frequencies(examples[1]),
    )


def _iter_share_rows(model: ModelMap) -> Iterator[Row]:
    for region, frequencies in (("overall", model.overall), ("acceptable", model.among_acceptable)):
        for name, frequency in frequencies.items():
            example = frequency.example
            values = {"loss": example.loss, **example.parameters} if example else {}
            yield {
                "model": model.model,
                "region": region,
                "pattern": name,
                **dict(frequency.shown),
                "undecided": frequency.undecided,
                **{f"example_{key}": value for key, value in values.items()},
            }
