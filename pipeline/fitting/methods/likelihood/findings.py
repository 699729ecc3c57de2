"""The findings of a fit by likelihood."""

from collections import Counter
from collections.abc import Iterator, Sequence

from catfit.config.study import Study
from catfit.fitting.findings import find_bounds_reached, find_missed_statistics
from catfit.fitting.methods.likelihood.result import ParticipantFit
from catfit.fitting.methods.likelihood.scores import sum_scores
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.document import format_count, join_names
from catfit.reporting.results import Summary

AGREEMENT_TOLERANCE = 0.5  # in log likelihood or BIC; the search is no more exact
_MAX_LISTED_PARTICIPANTS = 10


def describe_missing_fits(
    study: Study, sequence_count: int, problem_count: int, unfitted: Sequence[str]
) -> Iterator[str]:
    """Yield findings on the participants who have no fit."""
    if unfitted:
        yield (
            f"For {len(unfitted)} of {problem_count} fits, every candidate diverged or made a "
            "response impossible, so there are no totals. Try other ranges, or allow lapses. "
            f"They include {', '.join(unfitted[:_MAX_LISTED_PARTICIPANTS])}."
        )
    if study.has_individual_fits and (excluded_count := sequence_count - problem_count):
        unit = f"{get_sequence_noun(study)}s"
        yield (f"{excluded_count} {unit} have no response in the fitted blocks, and are left out.")


def describe_fits(study: Study, fits: Sequence[ParticipantFit]) -> Iterator[str]:
    """Yield findings on the scores against the baseline, and on the reliability of the fits."""
    if not fits:
        return
    total = sum_scores([fit.score for fit in fits])
    baseline = sum_scores([fit.baseline for fit in fits])
    win_count = sum(fit.baseline.bic - fit.score.bic > AGREEMENT_TOLERANCE for fit in fits)
    relation = _format_gain(baseline.bic - total.bic, "the no-learning baseline overall", ",.0f")
    yield f"By BIC the model is {relation}, and better in {_format_fraction(win_count, fits)}."
    if total.held_out_log_likelihood is not None and baseline.held_out_log_likelihood is not None:
        gain = total.held_out_log_likelihood - baseline.held_out_log_likelihood
        yield f"By the held-out log likelihood it is {_format_gain(gain, 'the baseline', ',.1f')}."
        if no_holdout_count := sum(not fit.score.held_out_trials for fit in fits):
            yield f"{_format_fraction(no_holdout_count, fits)} have too few blocks to hold any out."
    yield from describe_held_out_failures(study, fits)
    bounds = Counter(bound for fit in fits for bound in find_bounds_reached(study, fit.parameters))
    for (name, bound), fit_count in bounds.items():
        if fit_count >= len(fits) / 4:
            yield f"{name} sits at {bound} in {_format_fraction(fit_count, fits)}."
    yield from describe_local_maxima(study, fits)
    yield from get_paradigm(study).describe_starting_state(study)
    yield "A point estimate may be barely constrained by the trials; --uncertainty shows how well."


def describe_predictions(
    study: Study,
    participant_count: int,
    human: Summary | None,
    predicted: Summary | None,
    divergence_count: int,
) -> Iterator[str]:
    """Yield findings on the statistics that were simulated from the fits."""
    if not (human and predicted):
        return
    if divergence_count:
        yield (
            f"Simulated from the fits, {divergence_count} replications diverged, which distorts "
            "the statistics."
        )
    if participant_count == 1:
        yield "One participant gives no standard errors, so missed statistics are not named."
    if mismatches := find_missed_statistics(study, human, predicted):
        yield (
            "Simulated on the same trial orders, the fits miss these statistics: "
            f"{join_names(mismatches)}."
        )


def describe_local_maxima(study: Study, fits: Sequence[ParticipantFit]) -> Iterator[str]:
    """Yield a finding if starts disagree in any of `fits`. The others may have missed maxima."""
    counts = [fit.starts_agreeing for fit in fits if fit.starts_agreeing < study.search.starts]
    if counts:
        unreplicated = f", and in {counts.count(1)} all but one did" if 1 in counts else ""
        scope = ", even where these agree" if len(counts) < len(fits) else ""
        yield (
            f"In {_format_fraction(len(counts), fits)} of {study.label}, a start ended over "
            f"{AGREEMENT_TOLERANCE:g} below the best log likelihood{unreplicated}. More starts may "
            f"find better fits{scope}."
        )


def describe_held_out_failures(study: Study, fits: Sequence[ParticipantFit]) -> Iterator[str]:
    """Yield findings on divergence and impossible responses in the held-out trials."""
    if divergence_count := sum(fit.held_out_runaways for fit in fits):
        yield (
            f"{study.label} diverges in the held-out trials of "
            f"{format_count(divergence_count, get_sequence_noun(study))}. From there on, responses "
            "are scored as lapses."
        )
    if labels := [fit.participant for fit in fits if fit.score.held_out_is_impossible]:
        yield (
            f"{study.label} has no held-out total, because in {len(labels)} of its fits a held-out "
            "response has a probability near 0; allow lapses. They include "
            f"{', '.join(labels[:_MAX_LISTED_PARTICIPANTS])}."
        )


def get_sequence_noun(study: Study) -> str:
    """Return the noun for a sequence: participant, unless people may have several."""
    return "trial sequence" if study.data and study.data.columns.problem else "participant"


def get_fit_noun(study: Study) -> str:
    """Return the noun for the unit of each separate fit: a cell or a sequence."""
    return "cell" if study.has_cell_fits else get_sequence_noun(study)


def _format_fraction(count: int, fits: Sequence[ParticipantFit]) -> str:
    return f"{count:,} of {format_count(len(fits), 'fit')}"


def _format_gain(gain: float, other: str, spec: str) -> str:
    if abs(gain) <= AGREEMENT_TOLERANCE:
        return f"tied with {other}"
    return f"{'better' if gain > 0 else 'worse'} than {other}, by {abs(gain):{spec}}"
