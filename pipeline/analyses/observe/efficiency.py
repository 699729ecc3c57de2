"""Each participant's efficiency against an ideal observer, with means and ANOVAs by condition."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.analyses.observe.anova import MAX_ANOVA_CELLS, run_anova
from catfit.analyses.observe.result import (
    ConditionEfficiency,
    EfficiencyAnalysis,
    MeanEstimate,
    ParticipantEfficiency,
    compute_participant_means,
    count_participants,
)
from catfit.config.data import Observer
from catfit.data.annotations import Annotations
from catfit.data.labels import get_natural_sort_key
from catfit.models.core.estimates import Array
from catfit.models.observers.criterion import compute_efficiency_bounds, compute_trials_to_criterion
from catfit.models.observers.structure import FeatureTrials
from catfit.reporting.results import to_json_value

_ANOVA_MEASURES = ("trials to criterion", "log efficiency")


def analyse_efficiency(
    trials: FeatureTrials,
    observer_score: Array,
    is_counted: NDArray[np.bool_],
    conditions: Mapping[str, dict[str, str]],
    settings: Observer,
    annotations: Annotations | None = None,
) -> EfficiencyAnalysis:
    """Compare trials to criterion.

    Args:
        observer_score: The observer's score on each trial.
        is_counted: Whether each trial counts toward the criterion.
        conditions: Each sequence's level of each factor, by label, in the order of `trials`.
        annotations: The sequences' people. Without it, each sequence is a participant.
    """
    starts = np.append(0, np.cumsum(is_counted))[trials.starts]
    lengths, criterion = np.diff(starts), settings.criterion
    human_score = (trials.response == trials.target).astype(np.float64)
    criterion_trials, observer = (
        compute_trials_to_criterion(score[is_counted], starts, criterion)
        for score in (human_score, observer_score)
    )
    has_failed = np.isnan(criterion_trials) & (lengths >= (settings.max_trials or np.inf))
    human = np.where(has_failed, lengths + 1, criterion_trials)
    # Where neither reached criterion, do not use a failure's `lengths + 1` as a bound.
    human_for_bounds = np.where(np.isnan(observer), criterion_trials, human)
    low, high = compute_efficiency_bounds(
        observer, human_for_bounds, lengths, criterion.block_length
    )
    columns = {
        "trials": lengths.tolist(),
        "failed": has_failed.tolist(),
        "human_trials": to_json_value(human),
        "observer_trials": to_json_value(observer),
        "efficiency": to_json_value(observer / human),
        "efficiency_low": to_json_value(low),
        "efficiency_high": to_json_value(high),
    }
    identities: list[dict[str, Any]] = (
        _identify_sequences(annotations)
        if annotations
        else [{"participant": label} for label in conditions]
    )
    rows = [
        ParticipantEfficiency(
            **identities[index],
            condition=condition,
            **{name: values[index] for name, values in columns.items()},
        )
        for index, condition in enumerate(conditions.values())
    ]
    groups: dict[tuple[str, ...], list[ParticipantEfficiency]] = defaultdict(list)
    for row in rows:
        groups[tuple(row.condition.values())].append(row)
    cells = sorted(groups, key=lambda levels: list(map(get_natural_sort_key, levels)))
    measures = zip(_ANOVA_MEASURES, (human, np.log(observer / human)), strict=True)
    people = [row.participant for row in rows]
    factors = {name: [row.condition[name] for row in rows] for name in rows[0].condition}
    return EfficiencyAnalysis(
        participants=rows,
        conditions=[_summarize_condition(groups[cell]) for cell in cells],
        anova=[
            effect
            for name, values in measures
            for effect in run_anova(name, values, people, factors)
        ],
    )


def iter_efficiency_findings(analysis: EfficiencyAnalysis, settings: Observer) -> Iterator[str]:
    """Yield findings on censoring, failures, averaging, and missing or incomplete ANOVAs."""
    rows = analysis.participants
    participant_count = count_participants(rows)

    def format_problems(selected: Sequence[ParticipantEfficiency]) -> str:
        has_problems = len(rows) > participant_count
        return f" (on {len(selected)} of all {len(rows)} problems)" if has_problems else ""

    if censored := [row for row in rows if row.observer_trials is None]:
        yield (
            f"For {count_participants(censored)} of {participant_count} participants"
            f"{format_problems(censored)} the observer is censored: it had not "
            "reached criterion when their trials ended. They have only bounds on efficiency, and "
            "means without them are biased: they lack whoever was faster than it."
        )
    if failed := [row for row in rows if row.failed]:
        yield (
            f"{count_participants(failed)} participants{format_problems(failed)} failed within "
            f"{settings.max_trials} trials, and are scored as "
            "one more. That understates their trials and overstates their efficiency."
        )
    if unfinished := [row for row in rows if row.human_trials is None]:
        problems = format_problems(unfinished)
        yield (
            f"{count_participants(unfinished)} participants{problems} had not reached criterion "
            f"when their trials ended, and {'those problems ' if problems else ''}are in "
            "no mean or ANOVA. With max_trials, those who did that many are scored as one more."
        )
    if sum(condition.participants for condition in analysis.conditions) < len(rows):
        yield (
            "A participant's problems in the same condition are averaged. To separate them, list "
            "their column under by."
        )
    for measure in _ANOVA_MEASURES if rows[0].condition else ():
        effect = next((effect for effect in analysis.anova if effect.measure == measure), None)
        if not effect:
            requirement = (
                " Each participant needs a value in every within-participant cell."
                if len(rows) > participant_count
                else ""
            )
            yield (
                f"There is no ANOVA on {measure}. It needs a value in every one of 2 to "
                f"{MAX_ANOVA_CELLS} cells, and some variation within cells.{requirement}"
            )
        elif effect.participants and effect.participants < participant_count:
            yield (
                f"The ANOVA on {measure} has only the {effect.participants} of {participant_count} "
                "participants with a value in every within-participant cell."
            )


def _identify_sequences(annotations: Annotations) -> list[dict[str, Any]]:
    """Return the fields `participant`, `problem` and `covariates` of each sequence."""
    people, problems = annotations.people, annotations.problems
    columns = annotations.build_sequence_columns()
    return [
        {
            "participant": people.names[code],
            "problem": problems.names[problems.codes[index]] if problems else None,
            "covariates": {name: columns[name][index] for name in annotations.covariates} or None,
        }
        for index, code in enumerate(people.codes.tolist())
    ]


def _summarize_condition(rows: Sequence[ParticipantEfficiency]) -> ConditionEfficiency:
    def estimate_mean(selected: Sequence[ParticipantEfficiency], field: str) -> MeanEstimate:
        return MeanEstimate.from_values(compute_participant_means(selected, field))

    is_bounded = all(row.efficiency_high is not None for row in rows)
    return ConditionEfficiency(
        condition=rows[0].condition,
        participants=count_participants(rows),
        human_reached=estimate_mean([row for row in rows if not row.failed], "human_trials"),
        human=estimate_mean(rows, "human_trials"),
        observer=estimate_mean(rows, "observer_trials"),
        efficiency=estimate_mean(rows, "efficiency"),
        censored=count_participants(row for row in rows if row.observer_trials is None),
        efficiency_low=float(np.mean(compute_participant_means(rows, "efficiency_low"))),
        efficiency_high=estimate_mean(rows, "efficiency_high").mean if is_bounded else None,
    )
