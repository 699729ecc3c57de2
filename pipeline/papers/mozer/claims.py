"""Every number and claim of Mozer, Jones and Shettel, with a rule that decides it."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from catfit.config.references import load_built_in_references
from catfit.fitting.findings import Z_THRESHOLD
from catfit.papers.mozer.result import Claim, ClaimCheck

# By statistic: its value and its standard error.
type EstimatesByName = Mapping[str, tuple[float, float]]

_TOLERANCE = 0.02
_MOVE_TOLERANCE = 0.005  # for slopes, pull and push
_MOVE_STATISTICS = (
    "push_slope_first_half",
    "push_slope_second_half",
    "prototype_pull",
    "neighbour_push",
)


class Rule(NamedTuple):
    """`is_met` takes a value and its standard error."""

    text: str
    is_met: Callable[[float, float], bool]


class ClaimSpec(NamedTuple):
    """A claim about `statistic`, or about its difference from `subtracted`."""

    claim: str
    source: str
    rule: Rule
    statistic: str
    subtracted: str | None = None


def _build_closeness_rule(expected: float, tolerance: float) -> Rule:
    text = f"{expected:g} ±{tolerance:g}"
    return Rule(text, lambda value, error: abs(value - expected) <= tolerance)


def _build_printed_claim(name: str, value: float) -> ClaimSpec:
    tolerance = _MOVE_TOLERANCE if name in _MOVE_STATISTICS else _TOLERANCE
    return ClaimSpec(name, f"{value:g}", _build_closeness_rule(value, tolerance), name)


_POSITIVE = Rule("> 0", lambda value, error: value > Z_THRESHOLD * error)
_NEGATIVE = Rule("< 0", lambda value, error: value < -Z_THRESHOLD * error)
_ZERO = _build_closeness_rule(0, _MOVE_TOLERANCE)
_NOT_NEGATIVE = Rule(f"≥ −{_MOVE_TOLERANCE:g}", lambda value, error: value >= -_MOVE_TOLERANCE)
_NOT_POSITIVE = Rule("not > 0", lambda value, error: not _POSITIVE.is_met(value, error))
_PRINTED_STATISTICS = load_built_in_references()["mozer"].reference.published_statistics

PUBLISHED_MODEL_CLAIMS = (
    *(_build_printed_claim(name, value) for name, value in _PRINTED_STATISTICS.items()),
    ClaimSpec("there is push (push_slope)", "Fig. 2f", _NEGATIVE, "push_slope"),
    ClaimSpec("push grows with distance", "Fig. 2f", _POSITIVE, "push_growth"),
    ClaimSpec(
        "the slope flattens", "§4.2", _POSITIVE, "push_slope_second_half", "push_slope_first_half"
    ),
    ClaimSpec("the SD shrinks", "§4.2", _NEGATIVE, "sd_second_half", "sd_first_half"),
    ClaimSpec(
        "all prototypes move one way (proportion of trials)",
        "Fig. 4",
        _build_closeness_rule(1, _TOLERANCE),
        "moving_together",
    ),
    ClaimSpec("accuracy rises", "Fig. 5d", _POSITIVE, "correct_change"),
    ClaimSpec("pull shrinks", "Fig. 5e", _NEGATIVE, "pull_change"),
    ClaimSpec("neighbours' push shrinks", "Fig. 5e", _NEGATIVE, "push_change"),
    ClaimSpec("the posterior rises", "Fig. 5f", _POSITIVE, "posterior_change"),
    ClaimSpec("pull exceeds push", "§4.3", _POSITIVE, "prototype_pull", "neighbour_push"),
    ClaimSpec("the opposite of snap back", "§4.3", _NEGATIVE, "snap_back"),
    ClaimSpec(
        "Σ stays positive definite (proportion of runs in which a variance hits 0)",
        "§2.1",
        _build_closeness_rule(0, _TOLERANCE),
        "variance_lost",
    ),
    ClaimSpec("classification: drawn to the previous label", "§1", _POSITIVE, "assimilation_slope"),
    ClaimSpec(
        "classification: near a border, a repeat causes more errors than a neighbour",
        "§4.3",
        _POSITIVE,
        "border_excess",
    ),
    ClaimSpec(
        "the size of the push matches people's",
        "§4.1",
        Rule("no number is given", math.isclose),
        "",
    ),
)
_PULL = ClaimSpec("pull (repeat_correlation)", "§4.2", _POSITIVE, "repeat_correlation")
_NO_GROWTH = ClaimSpec("push does not grow with distance", "§4.1", _NOT_POSITIVE, "push_growth")
OTHER_MODEL_CLAIMS = {
    "kfu-local": (
        ClaimSpec("no push", "Fig. 2c", _ZERO, "push_slope"),
        ClaimSpec("flat lines (the largest cell)", "Fig. 2c", _ZERO, "largest_cell"),
        _NO_GROWTH,
        _PULL,
    ),
    "kfu-distrib": (
        ClaimSpec("a flat or rising line", "Fig. 2d", _NOT_NEGATIVE, "push_slope"),
        _NO_GROWTH,
        _PULL,
    ),
    "mlga-local": (
        ClaimSpec("pushes neighbours' prototypes", "§4.1", _POSITIVE, "neighbour_push"),
        ClaimSpec("pushes responses to neighbours", "Fig. 2e", _POSITIVE, "push_nearest"),
        ClaimSpec(
            "leaves responses to distant categories alone", "Fig. 2e", _ZERO, "push_farthest"
        ),
        _NO_GROWTH,
        _PULL,
    ),
}


def check_claims(
    by_constraint: Mapping[str, EstimatesByName], by_other_model: Mapping[str, EstimatesByName]
) -> list[Claim]:
    """Check the published parameters under each constraint, and the other models' best fits."""
    claims = [_check_claim(spec, "", by_constraint) for spec in PUBLISHED_MODEL_CLAIMS]
    for model, specs in OTHER_MODEL_CLAIMS.items():
        variants = {"best fit": by_other_model[model]}
        claims += (_check_claim(spec, f"{model}: ", variants) for spec in specs)
    return claims


def _check_claim(spec: ClaimSpec, prefix: str, variants: Mapping[str, EstimatesByName]) -> Claim:
    checks = {name: _check_variant(spec, estimates) for name, estimates in variants.items()}
    return Claim(claim=prefix + spec.claim, paper=spec.source, rule=spec.rule.text, checks=checks)


def _check_variant(spec: ClaimSpec, estimates: EstimatesByName) -> ClaimCheck:
    if spec.statistic not in estimates:
        return ClaimCheck(value=None, standard_error=None, verdict="can't be checked")
    value, error = estimates[spec.statistic]
    if spec.subtracted:
        # The sum of the errors bounds that of the difference, whatever their correlation.
        other_value, other_error = estimates[spec.subtracted]
        value, error = value - other_value, error + other_error
    verdict = "reproduced" if spec.rule.is_met(value, error) else "not reproduced"
    return ClaimCheck(value=value, standard_error=error, verdict=verdict)
