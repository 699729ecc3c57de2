"""Run the ideal observer on each participant's trials."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from catfit.analyses.observe.efficiency import analyse_efficiency, iter_efficiency_findings
from catfit.analyses.observe.result import ObserveResult
from catfit.config.base import to_list
from catfit.config.data import Data, Observer
from catfit.config.identity import compute_digest
from catfit.config.reading import read_study_or_table
from catfit.config.study import Study
from catfit.data.features import FeatureDataset, load_features
from catfit.data.order import AFTER_GAP_KEY
from catfit.errors import InputError
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array
from catfit.models.observers.ideal import run_ideal_observer

MAX_POSTERIOR_VALUES = 200_000_000  # trials times categories


def observe(
    trials: Any,
    *,
    data: Any = None,
    features: Sequence[str] | None = None,
    parents: Mapping[str, Sequence[str]] | None = None,
    block: int | None = None,
    blocks: int | None = None,
    above: float | None = None,
    by: Sequence[str] | None = None,
    max_trials: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> ObserveResult:
    """Compare each participant's trials to criterion with the ideal observer's.

    The arguments from `features` to `max_trials` override the study's `[observer]`, and `by` also
    overrides `data.by`. Without conditions, the problems are compared.

    Args:
        trials: A path or a DataFrame, or a study with the settings for its file or `data`.
        data: A table in place of the study's.
        out: A run directory for a report and for each trial's posterior and score.
        overwrite: Whether to replace another run in `out`.

    Raises:
        InputError: The study or the table is invalid.
    """
    overrides: dict[str, Any] = {
        "features": features,
        "parents": parents,
        "by": by,
        "max_trials": max_trials,
    }
    overrides |= {"block": block, "blocks": blocks, "above": above}
    study, table = read_study_or_table(trials, data, observer=overrides)
    data_settings, settings = _resolve_conditions(study, is_overridden=by is not None)
    if (min_trials := settings.block * settings.blocks) > (settings.max_trials or min_trials):
        raise InputError(f"max_trials must be at least the {min_trials} trials of the criterion")
    feature_data = load_features(data_settings, settings, table, uses_blocks=False)
    dataset = feature_data.dataset
    observed = run_ideal_observer(
        dataset.trials, settings.alpha, _get_prior(settings, feature_data)
    )
    factors, annotations = feature_data.conditions, dataset.annotations
    if annotations.problems and not factors:
        factors = {" / ".join(to_list(data_settings.columns.problem)): annotations.problems}
    conditions = {
        label: {name: level.names[level.codes[index]] for name, level in factors.items()}
        for index, label in enumerate(dataset.participants)
    }
    analysis = analyse_efficiency(
        dataset.trials, observed.score, feature_data.is_counted, conditions, settings, annotations
    )
    findings = list(iter_efficiency_findings(analysis, settings))
    if AFTER_GAP_KEY in dataset.report.marked:
        findings.append(
            "Any trials that are missing in the gaps count neither toward the criterion nor as the "
            "observer's experience, so trials to criterion may be too few."
        )
    result = ObserveResult(
        **dict(analysis), findings=findings, data=dataset.report, observer=settings
    )
    result = result.attach_tables(
        {
            "participants": analysis.build_participant_columns,
            "trials": partial(_build_trial_columns, feature_data, *observed),
        }
    )
    if out is None:
        return result

    # These are slow to import, and needed only with `out`.
    from catfit.execution.options import RunOptions
    from catfit.execution.run import open_run

    identity = {
        "data": dataset.settings.model_dump(mode="json", exclude={"file"}),
        "observer": settings.model_dump(mode="json"),
        "conditions": compute_digest(list(conditions.items())),
    }
    with open_run("observe", identity, RunOptions(out, overwrite)) as run:
        return run.store_result(result)


def _resolve_conditions(study: Study, is_overridden: bool) -> tuple[Data, Observer]:
    """Return the two sections, with the conditions of either one in `observer.by`."""
    data, observer = study.data or Data(), study.observer or Observer()
    if is_overridden or not data.by:
        return data.derive(by=None), observer
    if observer.by and observer.by != data.by:
        raise InputError(f"data.by ({data.by}) and observer.by ({observer.by}) differ; remove one")
    return data, observer.derive(by=data.by)


def _get_prior(settings: Observer, feature_data: FeatureDataset) -> list[float]:
    if len(feature_data.is_counted) * len(feature_data.categories) > MAX_POSTERIOR_VALUES:
        raise InputError(f"trials times categories exceed the limit of {MAX_POSTERIOR_VALUES:,}")
    if settings.prior and settings.prior.keys() != set(feature_data.categories):
        raise InputError(
            f"observer.prior must name each category: {', '.join(feature_data.categories)}"
        )
    return [settings.prior.get(category, 1.0) for category in feature_data.categories]


def _build_trial_columns(feature_data: FeatureDataset, posterior: Array, score: Array) -> Columns:
    trials, categories = feature_data.dataset.trials, np.array(feature_data.categories, object)
    participants, has_target = trials.participant_indices, trials.target >= 0
    annotations = feature_data.dataset.annotations
    identifiers = {"participant": annotations.people, "problem": annotations.problems}
    return {
        **{
            name: np.array(labels.names, object)[labels.codes[participants]]
            for name, labels in identifiers.items()
            if labels
        },
        "position": np.arange(len(trials.target)) + 1 - trials.starts[participants],
        "counted": feature_data.is_counted,
        "target": np.append(categories, [None])[trials.target],
        "human_correct": (trials.response == trials.target) & has_target,
        "observer_score": np.where(has_target, score, np.nan),
        **{
            f"posterior_{name}": values
            for name, values in zip(categories, posterior.T, strict=True)
        },
    }
