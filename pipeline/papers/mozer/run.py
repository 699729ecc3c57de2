"""Simulate the published parameters, fit the other three models, and check each claim."""

from collections import defaultdict
from typing import cast

import numpy as np

from catfit.analyses.simulate.run import simulate
from catfit.config.reading import read_study
from catfit.execution.run import Run
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Replications, concatenate_by_name
from catfit.models.core.ordered_learner import Model
from catfit.models.core.simulator import Simulator
from catfit.papers.mozer.claims import OTHER_MODEL_CLAIMS, EstimatesByName, check_claims
from catfit.papers.mozer.result import MozerResult
from catfit.papers.mozer.trace import trace_learner
from catfit.papers.nested_fits import fit_nested_study
from catfit.paradigms.binding import bind_study
from catfit.reporting.results import SimulatedSummary

_MODEL = "mlga-distrib"
_CONSTRAINTS = ("pairwise", "psd")  # the paper's comes first
_REPLICATION_COUNT, _TRACED_REPLICATION_COUNT = 10_000, 2048
_CAVEATS = (
    "The paper is ambiguous in several places, and its printed figures settled the readings used "
    "here. Agreement with them is calibration, not independent confirmation.",
    "Verdicts are counted under the paper's pairwise constraint. The default, psd, is beside it.",
    "Push by distance is relative to repeats of a correct trial, which select accurate learners. "
    "That can bias it for a model with lasting individual errors, even one without any push.",
)


def reproduce_mozer(run: Run, seed: int) -> MozerResult:
    """Write the tables to `run`, with the fits as nested runs, and return the result."""
    simulated: dict[str, SimulatedSummary] = {}
    published, table_parts = {}, defaultdict(list)
    for constraint in _CONSTRAINTS:
        simulated[constraint], published[constraint], tables = _simulate_published(constraint, seed)
        for name, columns in tables.items():
            row_count = len(next(iter(columns.values())))
            table_parts[name].append({"constraint": np.full(row_count, constraint), **columns})
    for name, parts in table_parts.items():
        run.directory.write_table(name, concatenate_by_name(parts))

    fits = {
        model: fit_nested_study(run, f"fits/{model}", {"model": model}, seed)
        for model in OTHER_MODEL_CLAIMS
    }
    claims = check_claims(published, {model: _get_estimates(fit) for model, fit in fits.items()})
    rows = [
        {**claim.model_dump(exclude={"checks"}), "variant": variant, **dict(check)}
        for claim in claims
        for variant, check in claim.checks.items()
    ]
    run.directory.write_rows("claims", rows)
    failures = [claim.claim for claim in claims if claim.main_verdict == "not reproduced"]
    return MozerResult(
        findings=[*_CAVEATS, *(f"Not reproduced: {claim}." for claim in failures)],
        claims=claims,
        simulated={**simulated, **fits},
        losses={model: fit.loss for model, fit in fits.items()},
        seed=seed,
    )


def _simulate_published(
    constraint: str, seed: int
) -> tuple[SimulatedSummary, EstimatesByName, dict[str, Columns]]:
    """Return the production summary, the estimates of both tasks, and the traced tables."""
    fixed = {"constraint": constraint}
    classification, production = (
        simulate(_MODEL, fixed, task=task, replications=_REPLICATION_COUNT, seed=seed)
        for task in ("classification", "production")
    )
    model = bind_study(read_study(model=_MODEL, fixed=fixed)).model
    trace = trace_learner(
        cast(Simulator[Model], model.build_simulator()),
        model.spec.build_candidate(fixed),
        Replications(_TRACED_REPLICATION_COUNT, seed),
    )
    traced = {
        name: (float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))
        for name, values in trace.measures.items()
    }
    # Where both tasks have a statistic, the paper means production.
    estimates = _get_estimates(classification) | _get_estimates(production) | traced
    return production, estimates, trace.tables


def _get_estimates(summary: SimulatedSummary) -> dict[str, tuple[float, float]]:
    table = summary.curves["push_table"]
    magnitudes, errors = np.abs(np.ravel(table.values)), np.ravel(table.standard_errors)
    return {"largest_cell": (float(magnitudes.max()), float(errors[magnitudes.argmax()]))} | {
        name: (value, error)
        for name, value in summary.statistics.items()
        if value is not None and (error := summary.standard_errors[name]) is not None
    }
