import numpy as np
import pytest
from numpy.testing import assert_equal

from catfit.config.study import Target
from catfit.fitting.methods.statistics.loss import TargetLoss
from catfit.models.core.block_design import BlockDesign
from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.registry import LEARNERS
from catfit.models.responses.tasks import PRODUCTION
from catfit.search.objective import Evaluation, Objective

PAPER_DESIGN = BlockDesign(((10, 10, 10, 10),) * 12, practice_count=2)
TARGETS = {
    "sd_first_half": Target(value=0.43),
    "repeat_correlation_centred": Target(value=0.5, tolerance=0.04),
}


def build_objective(learner_name, design, **fixed_values):
    """Return an objective whose only free parameter is `eps_psi`."""
    model = PRODUCTION.add_task_parameters(LEARNERS[learner_name], design.category_count)
    simulator = Simulator(model, PRODUCTION, design)
    loss = TargetLoss(TARGETS, acceptable_within=2, needs_controls=True)
    return Objective(model, simulator, loss, ["eps_psi"], fixed_values)


def evaluate_candidate(design, eps_psi, **fixed_values):
    objective = build_objective("mlga-distrib", design, **fixed_values)
    return objective.evaluate(np.array([[eps_psi]]), Replications(40, seed=0))


def test_loss_is_the_sum_of_squared_standardized_residuals():
    evaluation = evaluate_candidate(PAPER_DESIGN, eps_psi=0.0075, v_c=0.2)
    sd, correlation = (evaluation.statistics[name][0] for name in TARGETS)
    expected = ((sd - 0.43) / 0.02) ** 2 + ((correlation - 0.5) / 0.04) ** 2
    assert (evaluation.loss[0], evaluation.status[0]) == (pytest.approx(expected), "ok")


def test_diverged_candidate_has_infinite_loss():
    evaluation = evaluate_candidate(PAPER_DESIGN, eps_psi=1.0, v_c=0.2)
    assert (evaluation.loss[0], evaluation.status[0]) == (np.inf, "runaway")


def test_undefined_statistic_gives_infinite_loss():
    design_without_repeats = BlockDesign(((1, 1, 1, 1),), practice_count=2)
    evaluation = evaluate_candidate(design_without_repeats, eps_psi=0.0075)
    assert (evaluation.loss[0], evaluation.status[0]) == (np.inf, "undefined")


@pytest.mark.parametrize("with_standard_errors", [False, True])
@pytest.mark.parametrize("category_count", [4, pytest.param(30, marks=pytest.mark.slow)])
def test_results_are_bit_identical_for_any_batch_size(with_standard_errors, category_count):
    design = BlockDesign(((2,) * category_count,) * 12, practice_count=2)
    objective = build_objective("mlga-local", design)
    candidates, replications = np.geomspace(1e-3, 0.05, 7)[:, None], Replications(150, seed=1)
    batched = objective.evaluate(candidates, replications, with_standard_errors)
    unbatched = Evaluation.concatenate(
        [objective.evaluate(row[None], replications, with_standard_errors) for row in candidates]
    )
    assert_equal(batched._asdict(), unbatched._asdict())
