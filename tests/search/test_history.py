import numpy as np

from catfit.search.history import History, find_improvement_indices
from tests.search.support import build_space

SPACE = build_space({"a": (1e-4, 1), "b": (0, 10), "c": (0.01, 100)})


def build_history(loss, diverged_counts):
    """Return a history with its candidates equally spaced on the diagonal of `SPACE`."""
    points = np.linspace(0, 1, len(loss))[:, None].repeat(3, axis=1)
    return History(SPACE.from_unit(points), np.array(loss, float), np.array(diverged_counts))


def test_penalized_loss_ranks_finite_then_undefined_then_diverged():
    history = build_history([np.inf, 1e30, np.inf, np.inf, 2], [5, 0, 0, 1, 0])
    assert list(np.argsort(history.compute_penalized_loss(np.arange(5)))) == [4, 1, 2, 3, 0]


def test_candidates_with_infinite_loss_are_not_finalists():
    history = build_history([np.inf, 1e30, np.inf, np.inf, 2], [5, 0, 0, 1, 0])
    assert list(history.select_finalists(SPACE, 4, loss_threshold=4)) == [4, 1]


def test_there_are_no_finalists_if_all_candidates_diverge():
    assert (
        list(build_history([np.inf] * 3, [1] * 3).select_finalists(SPACE, 4, loss_threshold=4))
        == []
    )


def test_finalists_are_the_best_then_the_farthest_below_the_threshold():
    history = build_history([0.2, 0.1, 3, 3, 3, 3, 3, 3, 9], [0] * 9)
    assert list(history.select_finalists(SPACE, 2, loss_threshold=4)) == [1, 0, 7, 4]


def test_improvements_are_strict_decreases_of_the_running_minimum():
    assert list(find_improvement_indices(np.array([np.inf, 5, 5, 7, 2, np.inf, 1]))) == [1, 4, 6]
