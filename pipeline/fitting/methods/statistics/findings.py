"""The findings of a fit to statistics, and the ranges over its acceptable fits."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from catfit.config.references import find_sample_reference, find_targets_from_other_designs
from catfit.config.study import DEFAULT_TOLERANCE, Study
from catfit.fitting.findings import Z_THRESHOLD, find_bounds_reached, find_missed_statistics
from catfit.fitting.methods.statistics.cells import describe_shared_parameters
from catfit.fitting.methods.statistics.loss import compute_residuals_by_name
from catfit.fitting.methods.statistics.precision import compute_error_ratios, compute_verdict
from catfit.fitting.methods.statistics.result import AcceptableFits, BestFit
from catfit.fitting.problem import build_space
from catfit.fitting.results import Span
from catfit.models.core.columns import Row
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.document import join_names
from catfit.reporting.results import Summary

# When a range counts as unconstrained. These affect only the wording; ranges are always shown.
_MAX_PARAMETER_RATIO = 2.0  # of its highest value to its lowest
_MAX_PARAMETER_COVERAGE = 0.5  # of the range searched
_MAX_STATISTIC_WIDTH = 0.1
_MAX_STATISTIC_RELATIVE_WIDTH = 0.25  # of its largest magnitude


def summarize_acceptable_fits(
    study: Study, statistic_names: Iterable[str], finalists: Sequence[Row], best: BestFit | None
) -> AcceptableFits:
    """Return each parameter's and each statistic's range over the acceptable fits."""
    fits = _select_acceptable(finalists, best)
    parameters, statistics = {}, {}
    for name in study.ranges if fits else ():
        low, high = min(row[name] for row in fits), max(row[name] for row in fits)
        coverage = np.ptp(build_space(study, [name]).to_unit(np.array([[low], [high]])))
        is_wide = high > _MAX_PARAMETER_RATIO * low > 0 or coverage > _MAX_PARAMETER_COVERAGE
        parameters[name] = Span(low=low, high=high, open=bool(is_wide))
    for name in statistic_names:
        if values := [row[name] for row in fits if row[name] is not None]:
            low, high = min(values), max(values)
            relative_limit = _MAX_STATISTIC_RELATIVE_WIDTH * max(abs(low), abs(high))
            is_wide = high - low > min(relative_limit, _MAX_STATISTIC_WIDTH)
            inner_low, inner_high = _compute_inner_range(fits, name)
            statistics[name] = Span(low=low, high=high, open=is_wide and inner_low < inner_high)
    starts = [row["start"] for row in finalists if row["acceptable"]]
    return AcceptableFits(
        count=len(starts), starts=len(set(starts)), parameters=parameters, statistics=statistics
    )


def build_fit_findings(
    study: Study,
    best: BestFit | None,
    acceptable: AcceptableFits,
    finalists: Sequence[Row],
    human: Summary | None = None,
    failed_count: int = 0,
) -> list[str]:
    """Return the findings, the verdict first. `failed_count` finalists failed after ranking."""
    if best is None:
        findings = [
            "No candidate could be scored on fresh replications: each diverged or left a target "
            "undefined. Try narrower ranges, a longer design or other targets."
        ]
    else:
        findings = [
            _describe_verdict(study, best, acceptable),
            *describe_shared_parameters(study),
            *_describe_unconstrained(study, acceptable, _select_acceptable(finalists, best)),
            *_describe_best_fit(study, best, human),
            *describe_target_caveats(study),
        ]
    if failed_count:
        findings.append(
            f"{failed_count} of the top finalists diverged or left a target undefined on a later "
            "set of replications, and are left out of the result."
        )
    return findings


def find_missed_predictions(study: Study, best: BestFit, human: Summary | None) -> list[str]:
    """Return a phrase for each human value that was not fitted, and that `best` misses."""
    if human:
        return find_missed_statistics(study, human, best)
    limit = study.search.acceptable_within * DEFAULT_TOLERANCE
    return [
        f"{name} ({value:.2f} for {human_value:g})"
        for name, human_value in find_sample_reference(study).human.items()
        if name not in study.targets
        and (value := best.statistics.get(name)) is not None
        and abs(value - human_value) > limit
    ]


def describe_target_caveats(study: Study) -> Iterator[str]:
    """Yield the findings that hold for every model fitted to these targets."""
    if names := find_targets_from_other_designs(study):
        yield (
            f"The targets for {join_names(names)} were measured on the paper's design, "
            "which this study's is not."
        )
    if study.has_measured_tolerances:
        yield (
            "Tolerances are standard errors from a bootstrap over participants. The loss ignores "
            "that the targets are correlated, so it is no test statistic."
        )
    else:
        yield "Tolerances are assumptions, not standard errors, so this is no statistical test."
    yield from get_paradigm(study).get_caveats(study)


def _select_acceptable(finalists: Sequence[Row], best: BestFit | None) -> list[Row]:
    """Return the acceptable `finalists` and, if any exist, a refined and acceptable `best`."""
    fits = [row for row in finalists if row["acceptable"]]
    if fits and best and best.refined and best.acceptable:
        errors = {f"{name}_se": error for name, error in best.standard_errors.items()}
        fits.append({**best.parameters, **best.statistics, **errors})
    return fits


def _compute_inner_range(fits: Sequence[Row], name: str) -> tuple[float, float]:
    """Return a statistic's range, with each bound narrowed by `Z_THRESHOLD` standard errors."""
    margins = [
        (row[name], Z_THRESHOLD * row[f"{name}_se"])
        for row in fits
        if row[name] is not None and row[f"{name}_se"] is not None
    ]
    return (
        min((value + margin for value, margin in margins), default=np.inf),
        max((value - margin for value, margin in margins), default=-np.inf),
    )


def _describe_verdict(study: Study, best: BestFit, acceptable: AcceptableFits) -> str:
    limit, model, verdict = (
        study.search.acceptable_within,
        study.label,
        compute_verdict(study, best),
    )
    if verdict == "undetermined":
        ratios = compute_error_ratios(study, best.standard_errors)
        name = max(ratios, key=ratios.__getitem__)
        return (
            f"Whether {model} meets the targets is undetermined: on {best.replications:,} "
            f"replications, the Monte Carlo error of {name} is still {ratios[name]:.1f} "
            "tolerances. Widen that tolerance, or use more replications."
        )
    if verdict == "met":
        return f"{model} meets every target within {limit:g} tolerances."
    missed = join_names(
        [
            f"{name} ({best.statistics[name]:.3f} for {study.targets[name].value:.3g}, "
            f"{abs(residual):.1f} tolerances off)"
            for name, residual in compute_residuals_by_name(study, best.statistics).items()
            if abs(residual) > limit
        ]
    )
    if acceptable.count:
        return (
            f"The lowest loss is not an acceptable fit: it misses {missed}. "
            f"{acceptable.count} finalists were acceptable when they were ranked."
        )
    return (
        f"{model} can't meet the targets anywhere that this search looked. "
        f"Its best fit misses {missed}."
    )


def _describe_unconstrained(
    study: Study, acceptable: AcceptableFits, fits: Sequence[Row]
) -> Iterator[str]:
    if parameters := [name for name, span in acceptable.parameters.items() if span.open]:
        yield (
            f"The targets leave {join_names(parameters)} unconstrained: acceptable fits differ "
            "widely there, so the best value is no estimate."
        )
    ranges = {
        name: _compute_inner_range(fits, name)
        for name, span in acceptable.statistics.items()
        if span.open and name not in study.targets and not get_paradigm(study).is_control(name)
    }
    if both_signs := [name for name, (low, high) in ranges.items() if low < 0 < high]:
        yield (
            f"The targets leave even the sign of {join_names(both_signs)} unconstrained: "
            "acceptable fits predict both directions."
        )
    if single_sign := [name for name in ranges if name not in both_signs]:
        yield f"The targets leave the size of {join_names(single_sign)} unconstrained."
    if acceptable.starts == 1:
        yield (
            "Only one start found acceptable fits, so the ranges describe one basin and may be "
            "much too narrow. Run more starts; with --out naming this run, its starts are reused."
        )


def _describe_best_fit(study: Study, best: BestFit, human: Summary | None) -> Iterator[str]:
    for name, bound in find_bounds_reached(study, best.parameters):
        yield f"The best {name} sits at {bound}, so the range may be what decided it."
    if missed := find_missed_predictions(study, best, human):
        yield f"The best fit misses human values that were not fitted: {join_names(missed)}."
    # Two accuracies as targets do not constrain the curve between them.
    curve = best.curves.get("accuracy_by_block")
    if curve and find_sample_reference(study).accuracy_rises:
        accuracy, errors = np.array(curve.values, float), np.array(curve.standard_errors, float)
        lowest = int(accuracy.argmin())
        if accuracy[0] - accuracy[lowest] > Z_THRESHOLD * (errors[0] + errors[lowest]):
            yield (
                f"The best fit's accuracy falls from {accuracy[0]:.2f} to {accuracy[lowest]:.2f} "
                f"by block {lowest + 1}, whereas the paper reports that people's rose steadily."
            )
