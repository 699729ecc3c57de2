"""Likelihood fits of people who learned several problems."""

import numpy as np
import pytest

from catfit.config.reading import read_study
from catfit.fitting.resolution import resolve_study
from catfit.models.core.estimates import Replications
from tests.data.test_within_subjects import build_table

pytestmark = pytest.mark.slow

STUDIES = {
    "ordered": {"model": "kfu-local", "task": "classification", "data": {"stimuli": "centres"}},
    "features": {"observer": {"features": ["item"]}, "data": {}},
}


def compute_loss(study, table, **columns):
    settings = study | {
        "data": study["data"] | {"columns": {"stimulus": "", **columns}},
        "likelihood": {"pooled": True, "held_out_blocks": 0},
    }
    problem = resolve_study(read_study(settings), table).build_problem()
    candidate = problem.space.low + 0.1 * (problem.space.high - problem.space.low)
    return problem.objective.evaluate(candidate[None], Replications(1, 0)).loss.item()


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_loss_is_the_sum_over_separately_learned_problems(study):
    study = (
        study | {"fixed": {"attention": 1, "missed_updates": 0}} if "observer" in study else study
    )
    table = build_table()
    expected = sum(compute_loss(study, rows) for _, rows in table.groupby("rule"))
    assert np.isfinite(expected)
    assert compute_loss(study, table, problem="rule") == pytest.approx(expected)
