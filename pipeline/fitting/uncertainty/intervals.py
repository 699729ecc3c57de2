"""Compute the intervals, profiles and predictions of a run's fits."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import chi2

from catfit.execution.jobs import TableJobs
from catfit.fitting.method import FitInputs, FitMethod
from catfit.fitting.problem import Problem
from catfit.fitting.streams import Stream
from catfit.fitting.uncertainty.contrasts import compute_cell_contrasts
from catfit.fitting.uncertainty.density import ISLAND_COUNT
from catfit.fitting.uncertainty.posterior import (
    MIN_DIAGNOSTIC_LEVEL,
    Draws,
    Posterior,
    get_interval_quantiles,
    sample_posteriors,
)
from catfit.fitting.uncertainty.result import (
    FitIntervals,
    Interval,
    IntervalStatus,
    ParameterInterval,
    Uncertainty,
    compute_median_correlations,
)
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, create_generator
from catfit.reporting.document import join_names
from catfit.reporting.results import to_json_value
from catfit.search.inference.profile import compute_profile
from catfit.storage.arrow import split_by_fit
from catfit.storage.run_layout import ROW_KEYS

PREDICTION_DRAW_COUNT = 200
_PREDICTION_GROUP_COUNT = 10
_PROFILE_SEED_DRAW_COUNT = 256
# Conventions that affect only the wording.
_TRADE_OFF_CORRELATION = 0.7
_MAX_ISLAND_SEPARATION = 0.5  # between the islands' medians, as a proportion of the interval
_MAX_ISLAND_WEIGHT = 0.9
_MISSED_MODE_ENERGY = 3.0


def compute_uncertainty(
    inputs: FitInputs, best_parameters: Mapping[int, Mapping[str, float]], level: float
) -> Uncertainty:
    """Return intervals for the fits in `best_parameters`, which is keyed by `fit_id`.

    The stored draws, profiles and predictions do not depend on the `level`.
    """
    resolved, run, executor = inputs.resolved, inputs.run, inputs.executor
    directory = run.directory
    density, names = resolved.method.build_density(resolved), list(resolved.study.ranges)
    posteriors = {fit_id: Posterior(inputs.problems[fit_id], density) for fit_id in best_parameters}
    if density.needs_pilot:
        piloted = executor.map(Posterior.run_pilot, list(posteriors.values()))
        posteriors = dict(zip(posteriors, piloted, strict=True))
    draws = sample_posteriors(posteriors, directory, run, executor)

    def build_profile_job(fit_id: int, parameter_index: int) -> Callable[[], Columns]:
        best = [best_parameters[fit_id][name] for name in names]
        seeds = np.vstack([best, draws[fit_id].resample(_PROFILE_SEED_DRAW_COUNT)])
        return partial(_profile_parameter, posteriors[fit_id], parameter_index, seeds)

    def build_prediction_job(fit_id: int, job_index: int) -> Callable[[], Columns]:
        return partial(_predict, posteriors[fit_id], draws[fit_id].resample(PREDICTION_DRAW_COUNT))

    def complete_table(name: str, jobs_per_fit: int, build_job: Any) -> dict[int, pa.Table]:
        run.run_jobs(TableJobs(directory, name, [*draws], jobs_per_fit, build_job, name), executor)
        return dict(split_by_fit(directory.read_table(name))) if draws else {}

    profiles = complete_table("profiles", len(names), build_profile_job)
    has_statistics = bool(resolved.model.statistics)
    predictions = complete_table("predictions", 1, build_prediction_job) if has_statistics else {}
    profile_threshold = compute_profile_threshold(resolved.method, level)
    fits = [
        _summarize_fit(
            posteriors[fit_id].problem,
            draws[fit_id],
            profiles[fit_id],
            predictions.get(fit_id),
            level,
            profile_threshold,
        )
        for fit_id in draws
    ]
    directory.write_rows("intervals", [row for fit in fits for row in fit.iter_rows()])
    caveats = [density.caveat.format(level=level)] if density.caveat else []
    return Uncertainty(
        kernel=density.name,
        level=level,
        islands=ISLAND_COUNT,
        replications=next(iter(posteriors.values())).create_replications(Stream.ISLANDS).count,
        fits=fits,
        findings=[*_iter_findings(fits, len(posteriors)), *caveats],
    )


def compute_profile_threshold(method: FitMethod, level: float) -> float:
    """Return the maximum loss increase at which a profile is classified as flat."""
    return float(chi2.ppf(max(level, MIN_DIAGNOSTIC_LEVEL), 1) * method.loss_per_chi_square)


def _profile_parameter(posterior: Posterior, parameter_index: int, seeds: Array) -> Columns:
    """Return one parameter's loss profile. `seeds` are initial candidates, the best first."""
    problem, space = posterior.problem, posterior.problem.space
    replications = posterior.create_replications(Stream.PROFILES, problem.fit_id)
    rng = create_generator(problem.seed, Stream.PROFILES, problem.fit_id, parameter_index, 0)
    points = np.clip(space.to_unit(seeds), 0, 1)
    # The grid covers the range uniformly, and is denser where the draws are.
    quantiles = np.quantile(points[1:, parameter_index], [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
    grid = np.unique([*np.linspace(0, 1, 7), *quantiles, points[0, parameter_index]])

    def compute_loss(unit_points: Array) -> Array:
        return problem.evaluate(space.from_unit(unit_points), replications).loss

    candidates = space.from_unit(compute_profile(compute_loss, points, parameter_index, grid, rng))
    evaluation = problem.evaluate(candidates, replications)
    return {
        "profiled": np.full(len(grid), space.names[parameter_index]),
        "held_at": candidates[:, parameter_index],
        "loss": evaluation.loss,
        "energy": posterior.density.compute_energy(evaluation),
        **dict(zip(space.names, candidates.T, strict=True)),
    }


def _predict(posterior: Posterior, candidates: Array) -> Columns:
    """Groups of draws have separate replications, so Monte Carlo error widens the intervals."""
    problem, names = posterior.problem, posterior.problem.model.statistics
    replication_count, groups = posterior.density.count_prediction_replications(problem.budget), []
    with problem.model.code.translate_errors():
        simulator = problem.model.build_simulator()
        parameters = problem.objective.expand_candidates(candidates)
        # Not one set per draw, because drawing replications takes longer than running them.
        for index, group in enumerate(np.array_split(parameters, _PREDICTION_GROUP_COUNT)):
            key = problem.fit_id, index
            replications = problem.create_replications(replication_count, Stream.PREDICTIONS, *key)
            values, _, divergence_counts = simulator.estimate_statistics(group, replications, False)
            groups.append([np.where(divergence_counts > 0, np.nan, values[name]) for name in names])
    return dict(zip(names, np.concatenate(groups, axis=1), strict=True))


def _summarize_fit(
    problem: Problem[Any],
    draws: Draws,
    profiles: pa.Table,
    predictions: pa.Table | None,
    level: float,
    max_rise: float,
) -> FitIntervals:
    space, quantiles = problem.space, draws.compute_intervals(level)
    loss, profiled_indices = profiles["loss"].to_numpy(), profiles["start"].to_numpy()
    is_flat, is_unidentified = loss <= loss.min() + max_rise, draws.find_unidentified(space, level)
    parameters = {}
    for index, name in enumerate(space.names):
        is_flat_below, is_flat_above = is_flat[profiled_indices == index][[0, -1]]
        status = _classify_profile(is_flat_below, is_flat_above, is_unidentified[index])
        parameters[name] = ParameterInterval.from_quantiles(quantiles[:, index], status=status)
    points = space.to_unit(draws.candidates)
    with np.errstate(all="ignore"):
        covariance = np.atleast_2d(np.cov(points.T, aweights=draws.weights))
        correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    widths = np.ptp(space.to_unit(quantiles), axis=0)
    return FitIntervals(
        fit_id=problem.fit_id,
        participant=problem.participant,
        parameters=parameters,
        predictions=dict(_summarize_predictions(predictions, level)) if predictions else {},
        contrasts=compute_cell_contrasts(space, draws, level),
        correlations=to_json_value(correlation),
        converged=_has_converged(draws, points, widths, profiles["energy"].to_numpy().min()),
    )


def _classify_profile(is_flat_below: bool, is_flat_above: bool, is_wide: bool) -> IntervalStatus:
    if is_wide or (is_flat_below and is_flat_above):
        return "unidentified"
    if is_flat_below:
        return "no lower limit"
    return "no upper limit" if is_flat_above else "identified"


def _has_converged(draws: Draws, points: Array, widths: Array, min_profile_energy: float) -> bool:
    medians = [np.median(points[draws.islands == island], 0) for island in np.unique(draws.islands)]
    return not (
        (np.ptp(medians, axis=0) > _MAX_ISLAND_SEPARATION * widths).any()
        or np.bincount(draws.islands, draws.weights).max() > _MAX_ISLAND_WEIGHT
        or draws.energy.min() > min_profile_energy + _MISSED_MODE_ENERGY + len(widths) / 2
    )


def _summarize_predictions(predictions: pa.Table, level: float) -> Iterator[tuple[str, Interval]]:
    for name in predictions.drop_columns(ROW_KEYS).column_names:
        if len(values := predictions[name].drop_null().to_numpy()) > PREDICTION_DRAW_COUNT / 2:
            yield name, Interval.from_quantiles(np.quantile(values, get_interval_quantiles(level)))


def _iter_findings(fits: Sequence[FitIntervals], fit_count: int) -> Iterator[str]:
    def format_scope(count: int) -> str:
        return f" in {count} of {fit_count} fits" if fit_count > 1 else ""

    if missing_count := fit_count - len(fits):
        yield f"There are no intervals{format_scope(missing_count)}: every random candidate failed."
    status_counts = Counter(
        (name, interval.status) for fit in fits for name, interval in fit.parameters.items()
    )
    if names := [
        f"{name}{format_scope(count)}"
        for (name, status), count in status_counts.items()
        if status == "unidentified"
    ]:
        yield (
            f"Unidentified: {join_names(names)}. Such an interval mostly reflects the range "
            "searched."
        )
    for (name, status), count in status_counts.items():
        if status in ("no lower limit", "no upper limit") and count >= fit_count / 4:
            yield f"The data put {status} on {name} within its range{format_scope(count)}."
    if fits:
        correlations = compute_median_correlations(fits)
        if pairs := [
            f"{first} with {second} (r = {correlations[i, j]:.2f})"
            for (i, first), (j, second) in combinations(enumerate(fits[0].parameters), 2)
            if abs(correlations[i, j]) > _TRADE_OFF_CORRELATION
        ]:
            yield f"Parameters trade off: {join_names(pairs)}."
    if unconverged_count := sum(not fit.converged for fit in fits):
        yield (
            f"The islands disagree, or missed the best fit{format_scope(unconverged_count)}, so "
            "those intervals are imprecise and may be too narrow. Narrow the ranges or fix some "
            "parameters."
        )
