"""The state of a learner from trial to trial, for the paper's Figures 4 and 5."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array, Replications, concatenate_by_name
from catfit.models.core.ordered_learner import Model
from catfit.models.core.simulator import Simulator

_TRACED_ARRAYS = (
    *("target", "correct", "response", "pull", "push"),
    *("category_mean", "category_variance", "category_evidence"),
)


class LearnerTrace(NamedTuple):
    """Three tables by name, and the values per replication used to check claims about them."""

    tables: dict[str, Columns]
    measures: dict[str, Array]


def trace_learner(
    simulator: Simulator[Model], candidate: Array, replications: Replications
) -> LearnerTrace:
    """Simulate one complete row of parameters in production, and summarise the main trials."""
    chunks = simulator.iter_trial_arrays(candidate, replications, traced=True)
    arrays: Columns = concatenate_by_name(
        [{name: chunk[name][:, chunk["valid"][0]] for name in _TRACED_ARRAYS} for chunk in chunks]
    )
    target, correct, exemplar = arrays["target"], arrays["correct"], arrays["response"]
    mean, variance, evidence = (arrays[name].astype(float) for name in _TRACED_ARRAYS[-3:])
    category_count, trial = mean.shape[-1], np.arange(target.shape[1]) + 1

    exemplar_category = np.clip(np.floor(exemplar), 0, category_count - 1)
    posterior = _select_category(softmax(evidence, axis=-1), exemplar_category)
    neighbour_count = correct * (1 + ((target > 1) & (target < category_count - 2)))
    # Each is a numerator and a denominator, of shape (replications, trials).
    ratios = {
        "correct": (correct, np.ones_like(correct)),
        "pull": (arrays["pull"] * correct, correct),
        "push": (arrays["push"] * correct, neighbour_count),
        "posterior": (posterior, np.ones_like(correct)),
    }
    moves = np.diff(mean[..., 1:-1], axis=1)
    is_above = (exemplar > _select_category(mean, target))[:, :-1]
    move_together = (moves > 0).all(axis=-1) | (moves < 0).all(axis=-1)
    first_replication = {
        "trial": trial,
        "target": target[0],
        "exemplar": exemplar[0],
        **{f"mean_{index}": mean[0, :, index] for index in range(category_count)},
        **{f"variance_{index}": variance[0, :, index] for index in range(category_count)},
    }
    by_trial = {name: total.sum(0) / count.sum(0) for name, (total, count) in ratios.items()}
    return LearnerTrace(
        tables={
            "moves": _average_moves(moves, (target * correct)[:, :-1], is_above),
            "one_run": first_replication,
            "by_trial": {"trial": trial} | by_trial,
        },
        measures={
            **{f"{name}_change": _subtract_halves(*ratio) for name, ratio in ratios.items()},
            "moving_together": move_together.mean(axis=1),
            # Only an indefinite Σ gives a negative hΣhᵀ, which the learner floors at 0.
            "variance_lost": (variance == 0).any(axis=(1, 2)).astype(float),
        },
    )


def _select_category(values: Array, categories: Array) -> Array:
    return np.take_along_axis(values, categories[..., None].astype(int), -1)[..., 0]


def _subtract_halves(numerator: Array, denominator: Array) -> Array:
    """Return each replication's ratio in the second half minus that in the first."""
    totals, counts = (
        np.stack(np.split(a, 2, axis=1)).sum(axis=-1) for a in (numerator, denominator)
    )
    return np.asarray(np.diff(totals / counts, axis=0)[0])


def _average_moves(moves: Array, correct_target: Array, is_above: NDArray[np.bool_]) -> Columns:
    """Return each prototype's mean move after a correct trial, by its target and side."""
    categories = range(1, moves.shape[-1] + 1)
    rows = [
        (category, side, prototype, move)
        for category in categories
        for side, mask in (("above", is_above), ("below", ~is_above), ("both", True))
        for prototype, move in enumerate(moves[(correct_target == category) & mask].mean(axis=0), 1)
    ]
    names = ("category", "side", "prototype", "move")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
