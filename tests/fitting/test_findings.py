"""Ranges and findings, from synthetic finalists whose ranges are known."""

import pytest

from catfit import load_study
from catfit.fitting.methods.likelihood.findings import describe_local_maxima
from catfit.fitting.methods.likelihood.result import ParticipantFit
from catfit.fitting.methods.statistics.findings import build_fit_findings, summarize_acceptable_fits
from catfit.fitting.methods.statistics.result import BestFit
from catfit.paradigms.registry import PARADIGMS
from catfit.reporting.results import Curve

STATISTIC_NAMES = list(PARADIGMS["production"].statistics)
STANDARD_ERRORS = dict.fromkeys(STATISTIC_NAMES, 0.001)
STUDY = load_study({"model": "kfu-local", "targets": {"sd_first_half": 0.4, "sd_second_half": 0.3}})
DEFAULT_TARGETS_STUDY = load_study({"model": "kfu-local"})
ACCEPTABLE_VALUES = {"sigma0": 1, "v_c": 1, "sd_first_half": 0.41, "sd_second_half": 0.3}
DECREASING_ACCURACY = (0.78, 0.72, 0.9)


def build_finalist(start, acceptable=True, standard_error=0.001, **values):
    row = dict.fromkeys(STATISTIC_NAMES, 0.1)
    row |= {f"{name}_se": standard_error for name in STATISTIC_NAMES}
    return row | {"start": start, "acceptable": acceptable} | ACCEPTABLE_VALUES | values


def build_best_fit(row, refined=False, accuracy=(0.7, 0.699, 0.9)):
    return BestFit.model_construct(
        curves={"accuracy_by_block": Curve(values=accuracy, standard_errors=[0.001] * 3)},
        acceptable=row["acceptable"],
        refined=refined,
        statistics={name: row[name] for name in STATISTIC_NAMES},
        standard_errors=STANDARD_ERRORS,
        parameters={name: row[name] for name in STUDY.ranges},
    )


def summarize_finalists(finalists, study=STUDY, best=None):
    return summarize_acceptable_fits(study, STATISTIC_NAMES, finalists, best)


def format_findings(finalists, study=STUDY, **best_options):
    """Return the findings as one text, with the first finalist as the best fit."""
    best = build_best_fit(finalists[0], **best_options)
    acceptable = summarize_finalists(finalists, study)
    return " ".join(build_fit_findings(study, best, acceptable, finalists))


def test_ranges_cover_only_acceptable_finalists():
    fits = summarize_finalists(
        [
            build_finalist(0),
            build_finalist(1, v_c=9, push_slope=None),
            build_finalist(2, acceptable=False, v_c=50, sigma0=7),
        ]
    )
    assert (fits.count, fits.starts) == (2, 2)
    assert fits.parameters["v_c"].model_dump() == {"low": 1, "high": 9, "open": True}
    assert fits.parameters["sigma0"].model_dump() == {"low": 1, "high": 1, "open": False}
    assert fits.statistics["push_slope"].low == 0.1


def test_parameter_with_wide_range_is_reported_as_unconstrained():
    finalists = [build_finalist(0), build_finalist(1, v_c=9)]
    assert "leave v_c unconstrained" in format_findings(finalists)


def test_ranges_include_refined_winner():
    best = build_best_fit(build_finalist(0, push_slope=-0.3, v_c=5), refined=True)
    fits = summarize_finalists([build_finalist(0), build_finalist(1)], best=best)
    assert (fits.count, fits.statistics["push_slope"].low) == (2, -0.3)
    assert fits.parameters["v_c"].model_dump() == {"low": 1, "high": 5, "open": True}


def test_refined_winner_alone_gives_no_range():
    best = build_best_fit(build_finalist(0), refined=True)
    assert summarize_finalists([build_finalist(0, acceptable=False)], best=best).parameters == {}


def test_agreeing_fits_have_no_warnings():
    text = format_findings([build_finalist(0), build_finalist(1, v_c=1.1)])
    assert "meets every target" in text
    for phrase in ("unconstrained", "bound", "one start", "can't", "falls"):
        assert phrase not in text


def test_decreasing_learning_curve_is_reported():
    text = format_findings([build_finalist(0)], DEFAULT_TARGETS_STUDY, accuracy=DECREASING_ACCURACY)
    assert "falls from 0.78 to 0.72 by block 2" in text


def test_decreasing_learning_curve_is_not_reported_for_targets_of_another_sample():
    assert "falls" not in format_findings([build_finalist(0)], accuracy=DECREASING_ACCURACY)


def test_missed_human_value_that_is_not_a_target_is_reported():
    text = format_findings([build_finalist(0)], DEFAULT_TARGETS_STUDY)
    assert "not fitted: repeat_correlation (0.10 for 0.524)" in text


def test_narrow_range_that_acceptable_fits_cover_is_unconstrained():
    study = load_study({"model": "kfu-local", "ranges": {"v_c": [1, 1.5]}})
    fits = summarize_finalists([build_finalist(0), build_finalist(1, v_c=1.4)], study)
    assert fits.parameters["v_c"].open


def build_disagreeing_finalists(standard_error):
    return [
        build_finalist(0, True, standard_error, push_slope=-0.03, repeat_correlation=0.2),
        build_finalist(1, True, standard_error, push_slope=0.04, repeat_correlation=0.5),
    ]


@pytest.mark.parametrize("subject", ["sign of push_slope", "size of repeat_correlation"])
def test_disagreement_beyond_monte_carlo_error_is_unconstrained(subject):
    assert f"{subject} unconstrained" in format_findings(build_disagreeing_finalists(0.001))


def test_disagreement_within_monte_carlo_error_is_not_reported():
    assert "unconstrained" not in format_findings(build_disagreeing_finalists(0.06))


def test_missed_target_is_reported_with_its_distance():
    text = format_findings([build_finalist(0, acceptable=False, sd_second_half=0.2)])
    assert "can't meet the targets" in text
    assert "misses sd_second_half (0.200 for 0.3, 5.0 tolerances off)." in text


@pytest.mark.parametrize(
    ("name", "value", "side"), [("v_c", 0.0101, "lower"), ("sigma0", 99, "upper")]
)
def test_parameter_at_bound_is_reported(name, value, side):
    text = format_findings([build_finalist(0, **{name: value})])
    assert f"{name} sits at the {side} bound" in text


def test_acceptable_fits_from_single_start_are_reported():
    assert "Only one start" in format_findings([build_finalist(0), build_finalist(0)])


def test_published_targets_on_another_design_are_reported():
    study = load_study({"model": "kfu-local", "design": {"categories": 6}})
    assert "measured on the paper's design" in format_findings([build_finalist(0)], study)


def format_local_maxima(start_count, agreeing_counts):
    study = load_study({"model": "kfu-local", "search": {"starts": start_count}})
    fits = [ParticipantFit.model_construct(starts_agreeing=count) for count in agreeing_counts]
    return " ".join(describe_local_maxima(study, fits))


@pytest.mark.parametrize("start_count", [1, 4])
def test_agreeing_starts_have_no_finding(start_count):
    assert format_local_maxima(start_count, [start_count] * 2) == ""


def test_fits_with_several_local_maxima_are_counted():
    assert format_local_maxima(4, [4, 3, 1]) == (
        "In 2 of 3 fits of kfu-local, a start ended over 0.5 below the best log likelihood, and in "
        "1 all but one did. More starts may find better fits, even where these agree."
    )


def test_agreeing_fits_are_not_mentioned_if_there_are_none():
    text = format_local_maxima(4, [2])
    assert text.endswith("best log likelihood. More starts may find better fits.")
