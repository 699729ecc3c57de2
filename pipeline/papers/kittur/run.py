"""Simulate the ideal observer, fit the bounded one, and analyse learners simulated from it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from catfit.analyses.observe.efficiency import analyse_efficiency, iter_efficiency_findings
from catfit.analyses.observe.result import EfficiencyAnalysis, MeanEstimate
from catfit.config.data import Observer
from catfit.config.references import load_built_in_references
from catfit.config.study import Kittur
from catfit.execution.run import Run
from catfit.models.core.columns import Columns
from catfit.models.observers.bounded import BOUNDED_OBSERVER, ObserverParameters
from catfit.models.observers.criterion import compute_trials_to_criterion
from catfit.models.observers.ideal import run_ideal_observer
from catfit.models.observers.kittur import CONDITIONS, RELATION_INDICES
from catfit.models.observers.simulation import simulate_responses
from catfit.papers.kittur.result import KitturResult, ObserverSensitivity
from catfit.papers.nested_fits import fit_nested_study
from catfit.paradigms.kittur import build_experiment

ORDER_COUNT = 2000
BLOCK_LENGTHS, LEVEL_COUNTS = (4, 8, 12, 16, 24), (4, 6, 8)
# A short version of examples/proposed/bounded_alike.toml.
_BOUNDED_STUDY = {
    "model": BOUNDED_OBSERVER.name,
    "ranges": {"lapse": (1e-4, 0.5), "alpha": (0.01, 100.0)},
    "search": {"starts": 4, "candidates": 400},
}


def reproduce_kittur(run: Run, seed: int) -> KitturResult:
    """Write the tables to `run`, with the fit as a nested run, and return the result."""
    settings, rng = Kittur(), np.random.default_rng(seed)
    sensitivity = [row for count in LEVEL_COUNTS for row in _simulate_ideal_observer(count, rng)]
    rows = [
        {"block": row.block, "levels": row.levels, "condition": condition, **dict(trials)}
        for row in sensitivity
        for condition, trials in row.trials.items()
    ]
    run.directory.write_rows("observer", rows)

    best = fit_nested_study(run, "fit", _BOUNDED_STUDY, seed)
    criterion = settings.model_dump(include={"block", "blocks", "above"})
    observer = Observer(by=["type", "structure"], max_trials=settings.trials, **criterion)
    learners = _analyse_learners(settings, ObserverParameters(**best.parameters), observer, rng)
    run.directory.write_table("simulated_learners", learners.build_participant_columns())

    findings = [
        *_describe_results(sensitivity, best.acceptable),
        *(f"Simulated: {finding}" for finding in iter_efficiency_findings(learners, observer)),
    ]
    assumed = settings.block, settings.levels
    return KitturResult(
        findings=findings,
        experiment=settings,
        orders=ORDER_COUNT,
        observer=next(row.trials for row in sensitivity if (row.block, row.levels) == assumed),
        sensitivity=sensitivity,
        fitted=best,
        fit_is_acceptable=best.acceptable,
        simulated_learners=learners,
        seed=seed,
    )


def _simulate_ideal_observer(
    level_count: int, rng: np.random.Generator
) -> Iterator[ObserverSensitivity]:
    experiment = build_experiment(Kittur(levels=level_count))
    scores = {
        "_".join(cell): run_ideal_observer(experiment.draw_trials(cell, ORDER_COUNT, rng)).score
        for cell in CONDITIONS
    }
    starts = np.arange(ORDER_COUNT + 1) * experiment.trial_count
    for block_length in BLOCK_LENGTHS:
        criterion = experiment.criterion._replace(block_length=block_length)
        trials = {
            condition: MeanEstimate.from_values(
                compute_trials_to_criterion(score, starts, criterion)
            )
            for condition, score in scores.items()
        }
        yield ObserverSensitivity(block=block_length, levels=level_count, trials=trials)


def _analyse_learners(
    settings: Kittur, parameters: ObserverParameters, observer: Observer, rng: np.random.Generator
) -> EfficiencyAnalysis:
    experiment = build_experiment(settings)
    group_size = load_built_in_references()["kittur"].reference.participants
    assert group_size
    groups = [
        simulate_responses(
            experiment.draw_trials(cell, group_size, rng), parameters, rng, RELATION_INDICES
        )
        for cell in CONDITIONS
    ]
    names = ("block", "feedback", "valid", "features", "target", "response")
    columns: Columns = {n: np.concatenate([getattr(group, n) for group in groups]) for n in names}
    cells = [cell for cell in CONDITIONS for _ in range(group_size)]
    starts = np.arange(len(cells) + 1) * experiment.trial_count
    trials = replace(groups[0], starts=starts, **columns)
    conditions = {
        f"simulated {number}": dict(zip(observer.by, cell, strict=True))
        for number, cell in enumerate(cells, 1)
    }
    score = run_ideal_observer(trials).score
    return analyse_efficiency(trials, score, trials.valid, conditions, observer)


def _describe_results(sensitivity: Sequence[ObserverSensitivity], is_acceptable: bool) -> list[str]:
    slowest = [max(row.trials, key=lambda name: row.trials[name].mean or 0) for row in sensitivity]
    outcome = (
        "meets the paper's results. That shows only that such limits suffice."
        if is_acceptable
        else "does not meet the paper's results in this short search; its table shows where."
    )
    return [
        "Relational family resemblance is the ideal observer's slowest condition in "
        f"{slowest.count('relational_family')} of {len(sensitivity)} assumed settings.",
        "Everything here is simulated. The paper's trials are not available, so its efficiency "
        "analysis is shown on bounded observers, which are not its participants.",
        f"With limits that treat features and relations alike, the bounded observer {outcome}",
    ]
