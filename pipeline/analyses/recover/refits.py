"""Fit every model to every simulated experiment, and collect the result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from catfit.analyses.recover.data_sets import (
    GeneratorSpec,
    SimulatedExperiment,
    simulate_experiments,
)
from catfit.analyses.recover.result import RecoveryResult
from catfit.analyses.recover.summary import (
    compute_confusion_matrices,
    find_required_sample_size,
    iter_confusion_rows,
    iter_recovery_findings,
    summarize_parameter_recovery,
)
from catfit.config.identity import compute_digest
from catfit.config.study import Study
from catfit.execution.executor import Executor
from catfit.execution.run import Run
from catfit.fitting.coordinator import SearchCoordinator
from catfit.fitting.resolved import ResolvedStudy
from catfit.fitting.uncertainty.posterior import Draws, Posterior, sample_posteriors
from catfit.models.core.columns import Row
from catfit.models.core.estimates import Array
from catfit.search.history import rank_finalists
from catfit.search.space import Space
from catfit.storage.run_directory import RunDirectory

_EXPERIMENTS_PER_TASK = 10
_DIGEST_FILE = "fits/data_sets.json"


class RecoveryPlan(NamedTuple):
    """What to simulate.

    Attributes:
        participant_counts: The sample sizes, in ascending order.
        true_ranges: See `GeneratorSpec`.
        pools: By model label, the true parameters from its fit to the real data, if those are used.
        level: The level of the intervals, or None to skip them.
    """

    data_set_count: int
    participant_counts: list[int]
    true_ranges: dict[str, tuple[float, float]]
    pools: Mapping[str, Array]
    level: float | None

    def get_simulated_sizes(self, study: Study) -> list[int]:
        """With separate fits a data set is one participant, and larger samples are resampled."""
        return [1] if study.has_individual_fits else self.participant_counts


class _Case(NamedTuple):
    generator: str
    participant_count: int
    data_set: int
    experiment: SimulatedExperiment


def run_recovery(
    resolved_studies: Mapping[str, ResolvedStudy], plan: RecoveryPlan, run: Run, executor: Executor
) -> RecoveryResult:
    """Simulate and refit the experiments, write the tables, and return the result."""
    first_study = next(iter(resolved_studies.values()))
    studies = {label: resolved.study for label, resolved in resolved_studies.items()}
    cases = list(_simulate_cases(resolved_studies, plan, executor))
    _delete_outdated_refits(run.directory, cases)
    fit_rows: list[Row] = []
    estimate_rows: list[Row] = []
    for resolved in resolved_studies.values():
        for fit_row, rows in _refit_cases(resolved, cases, plan.level, run, executor):
            fit_rows.append(fit_row)
            estimate_rows += rows

    parameters = summarize_parameter_recovery(estimate_rows, studies)
    shape = len(studies), len(studies), -1, plan.data_set_count
    scores = np.reshape([row["criterion"] for row in fit_rows], shape)
    matrices = compute_confusion_matrices(scores, studies, plan.participant_counts)
    run.directory.write_rows("fits", fit_rows)
    run.directory.write_rows("estimates", estimate_rows)
    run.directory.write_rows("confusion", list(iter_confusion_rows(matrices)))
    result = RecoveryResult(
        studies=studies,
        data=first_study.data_report,
        data_sets=plan.data_set_count,
        participants=plan.participant_counts,
        truth="fitted" if plan.pools else "ranges",
        given=plan.true_ranges,
        level=plan.level,
        parameters=parameters,
        matrices=matrices,
        participants_needed=find_required_sample_size(matrices),
        findings=[],
    )
    assumed_flags = [case.experiment.data.has_assumed_tolerance for case in cases]
    return result.add_findings(iter_recovery_findings(result, fit_rows, assumed_flags))


def _simulate_cases(
    resolved_studies: Mapping[str, ResolvedStudy], plan: RecoveryPlan, executor: Executor
) -> Iterator[_Case]:
    for model_index, (label, resolved) in enumerate(resolved_studies.items()):
        problem, pool = resolved.build_problem(), plan.pools.get(label)
        for size in plan.get_simulated_sizes(resolved.study):
            spec = GeneratorSpec(problem, resolved.method, pool, plan.true_ranges, size)
            keys = ((model_index, size, data_set) for data_set in range(plan.data_set_count))
            batches = batched(keys, _EXPERIMENTS_PER_TASK, strict=False)
            experiments = executor.map(partial(simulate_experiments, spec), batches)
            for data_set, experiment in enumerate(chain.from_iterable(experiments)):
                yield _Case(label, size, data_set, experiment)


def _delete_outdated_refits(directory: RunDirectory, cases: Sequence[_Case]) -> None:
    """Delete stored refits if the digest of `cases` differs, as it may after a code change."""
    experiments = [(case.experiment.truth, case.experiment.true_loss) for case in cases]
    digest = {"sha256": compute_digest(experiments)}
    if not (directory.files.has_file(_DIGEST_FILE) and directory.read_json(_DIGEST_FILE) == digest):
        directory.files.delete("fits")
        directory.write_json(_DIGEST_FILE, digest)


def _refit_cases(
    resolved: ResolvedStudy,
    cases: Sequence[_Case],
    level: float | None,
    run: Run,
    executor: Executor,
) -> Iterator[tuple[Row, list[Row]]]:
    """Fit one model to every case. Yield each case's row of `fits`, and its rows of `estimates`."""
    label, template = resolved.study.label, resolved.build_problem()
    problems = [
        case.experiment.build_problem(template, fit_id=fit_id, data_set=f"simulated {fit_id}")
        for fit_id, case in enumerate(cases)
    ]
    posteriors = {
        fit_id: Posterior(problems[fit_id], case.experiment.data.density)
        for fit_id, case in enumerate(cases)
        if case.generator == label
    }
    directory = RunDirectory(
        run.directory.files.get_subdirectory_location(f"fits/{resolved.directory_name}")
    )
    with directory.lock_for_writing():
        SearchCoordinator(directory, problems).search(run, executor, label)
        draws = sample_posteriors(posteriors, directory, run, executor) if level else {}
    ranked = rank_finalists(directory.read_table("finalists").to_pylist())
    best_finalists = {row["fit_id"]: row for row in reversed(ranked)}

    for fit_id, case in enumerate(cases):
        keys = {"fit_id": fit_id, "generator": case.generator}
        keys |= {"participants": case.participant_count, "data_set": case.data_set}
        best, is_generator = best_finalists.get(fit_id), case.generator == label
        loss = best["loss"] if best else math.inf
        fit_row = {
            **keys,
            "model": label,
            "loss": loss,
            "true_loss": case.experiment.true_loss if is_generator else None,
            "criterion": resolved.method.compute_selection_score(problems[fit_id], loss),
        }
        intervals = _summarize_draws(draws.get(fit_id), template.space, level)
        estimate_rows = [
            {**keys, "parameter": name, "true": value, "recovered": best[name], **intervals[name]}
            for name, value in case.experiment.truth.items()
            if best and is_generator
        ]
        yield fit_row, estimate_rows


def _summarize_draws(draws: Draws | None, space: Space, level: float | None) -> dict[str, Row]:
    """Return the interval columns for each parameter; none without draws."""
    if not (draws and level):
        return {name: {} for name in space.names}
    (low, _, high), is_unidentified = (
        draws.compute_intervals(level),
        draws.find_unidentified(space, level),
    )
    return {
        name: {"low": low[index], "high": high[index], "unidentified": bool(is_unidentified[index])}
        for index, name in enumerate(space.names)
    }
