"""Likelihoods with known maxima, and helpers for histories."""

import numpy as np
from scipy import stats

from catfit.search.history import History
from catfit.search.space import Space

OBSERVATION_COUNT = 128
_rng = np.random.default_rng(0)
# Far from 0, so that the intercept and the slope are strongly correlated.
LINE_X = _rng.uniform(2, 4, OBSERVATION_COUNT)
LINE_Y = 1.5 + 0.7 * LINE_X + _rng.normal(0, 0.3, OBSERVATION_COUNT)
WAVE_X = _rng.uniform(0, 6, OBSERVATION_COUNT)
WAVE_Y = np.sin(31 * WAVE_X + 2) + _rng.normal(0, 0.3, OBSERVATION_COUNT)
LINE_RANGES = {"intercept": (0, 10), "slope": (0.01, 100), "sd": (0.01, 10)}
WAVE_RANGES = {"frequency": (0, 50), "phase": (0, 6.3), "sd": (0.01, 10)}


def build_space(ranges):
    """Return a space with a log scale for each positive range, and a linear scale otherwise."""
    return Space(
        ranges, {name: "log" if low > 0 else "linear" for name, (low, _) in ranges.items()}
    )


def compute_line_terms(candidates, low_precision=False):
    """Return the log density of each observation. A slope above 20 diverges."""
    intercept, slope, sd = candidates.T[..., None].astype(np.float32 if low_precision else float)
    return np.where(slope > 20, np.nan, stats.norm.logpdf(LINE_Y, intercept + slope * LINE_X, sd))


def compute_wave_terms(candidates, low_precision=False):
    """Return the log density of each observation, which has many local maxima in `frequency`."""
    frequency, phase, sd = candidates.T[..., None]
    return stats.norm.logpdf(WAVE_Y, np.sin(frequency * WAVE_X + phase), sd)


def copy_history_without(history, space, missing_numbers):
    numbers = np.setdiff1d(np.arange(len(history.loss)), missing_numbers)
    copy = History.create_empty(len(history.loss), space)
    copy.store_results(
        numbers,
        history.candidates[numbers],
        history.loss[numbers],
        history.divergence_counts[numbers],
    )
    return copy


def get_best_candidate(history):
    return history.candidates[history.loss.argmin()]
