"""The reference and the compiled learners against the mathematics of their rules."""

import numpy as np
import pytest
from scipy import special, stats

from tests.models import reference
from tests.models.support import (
    PAPER_DESIGN,
    assert_close,
    build_corner_candidates,
    build_model,
    build_uniform_design,
    create_reference_learner,
    draw_schedule,
    run_production,
    run_reference,
)

parametrize_category_count = pytest.mark.parametrize(
    "category_count", [4, *(pytest.param(count, marks=pytest.mark.slow) for count in (2, 30))]
)


def compute_finite_differences(h, psi, sigma, v_c, exemplar, label):
    """Differentiate log p_label with respect to psi and Sigma, with entries ij and ji tied."""

    def compute_log_posterior(psi, sigma):
        scale = np.sqrt(np.einsum("ki,rij,kj->rk", h, sigma, h, optimize=True) + v_c)
        log = stats.norm.logpdf(exemplar[:, None], psi @ h.T, scale)
        return special.log_softmax(log, axis=1)[np.arange(len(label)), label]

    step, unit = 1e-8, np.eye(h.shape[1])
    psi_gradient, sigma_gradient = np.zeros_like(psi), np.zeros_like(sigma)
    for i, offset in enumerate(step * unit):
        psi_gradient[:, i] = (
            compute_log_posterior(psi + offset, sigma) - compute_log_posterior(psi - offset, sigma)
        ) / (2 * step)
    # The local representation has no covariances.
    for i, j in np.argwhere(h.T @ h):
        offset = step * np.maximum(np.outer(unit[i], unit[j]), np.outer(unit[j], unit[i]))
        sigma_gradient[:, i, j] = (
            compute_log_posterior(psi, sigma + offset) - compute_log_posterior(psi, sigma - offset)
        ) / (2 * step)
    return psi_gradient, sigma_gradient


@parametrize_category_count
@pytest.mark.parametrize("representation", ["local", "distrib"])
def test_reference_gradients_match_finite_differences(representation, category_count):
    rng, h = np.random.default_rng(0), reference.build_rows(representation, category_count)
    root = rng.normal(0, 0.1, (20, h.shape[1], h.shape[1]))
    psi, sigma = rng.normal(0, 0.5, root.shape[:2]), root @ root.transpose(0, 2, 1)
    exemplar, label = rng.normal(0, 2, 20), rng.integers(len(h), size=20)
    actual = reference.compute_gradients(h, psi, sigma, np.full(20, 0.3), exemplar, label)
    expected = compute_finite_differences(h, psi, sigma, 0.3, exemplar, label)
    for gradient, difference in zip(actual, expected, strict=True):
        assert_close(gradient, difference, rtol=1e-5, atol=1e-5)


@parametrize_category_count
@pytest.mark.parametrize("practice", [True, False])
@pytest.mark.parametrize("variant", ["mlga-distrib psd", "mlga-distrib pairwise", "mlga-local"])
def test_compiled_step_is_the_rate_times_finite_differences(variant, practice, category_count):
    """Sigma's rates are so small that no constraint binds."""
    model, options = build_model(variant, "float64")
    rates = {"eps_psi": 3e-4, "eps_practice": 1e-3, "eps_sigma_diag": 1e-6, "sigma0": 0.2}
    rates |= {"eps_sigma_off": 3e-7} if options else {}
    candidates = np.tile(model.build_candidate(rates | options | {"v_c": 0.3}), (20, 1))
    design = build_uniform_design(category_count, 1, 3)
    schedule, trial = draw_schedule(design, 20, seed=1), design.practice_trial_count - practice

    schedule.feedback[:, trial:] = False
    output, psi, sigma = run_production(model, category_count, candidates, schedule)
    schedule.feedback[:, trial] = True
    _, new_psi, new_sigma = run_production(model, category_count, candidates, schedule)

    exemplar = output["exemplar"][:, trial]
    label = np.clip(np.floor(exemplar), 0, category_count + 1).astype(int)
    h = reference.build_rows(model.name.split("-")[1], category_count)
    psi_gradient, sigma_gradient = compute_finite_differences(h, psi, sigma, 0.3, exemplar, label)
    sigma_rates = np.where(np.eye(h.shape[1]), 1e-6, 3e-7)
    assert_close((new_psi - psi) / (1e-3 if practice else 3e-4), psi_gradient, rtol=1e-4, atol=1e-5)
    assert_close((new_sigma - sigma) / sigma_rates, sigma_gradient, rtol=1e-4, atol=1e-5)


@parametrize_category_count
@pytest.mark.parametrize("variant", ["kfu-distrib", "kfu-local"])
def test_kalman_rule_reaches_the_batch_posterior(variant, category_count):
    model, options = build_model(variant)
    candidates, design = (
        build_corner_candidates(model, options),
        build_uniform_design(category_count, 4, 5),
    )
    schedule = draw_schedule(design, len(candidates), seed=2)
    output, psi, sigma = run_production(model, category_count, candidates, schedule)
    exemplars = output["exemplar"].astype(float)
    labels = np.clip(np.floor(exemplars), 0, category_count + 1).astype(int)

    learner = create_reference_learner(model, options, category_count, candidates)
    h, prior = learner.h, learner.psi.copy()
    for exemplar, label in zip(exemplars.T, labels.T, strict=True):
        learner.learn_exemplar(exemplar, label)

    for lane, (sigma0, v_c) in enumerate(candidates[:, :2]):
        # Least squares on the prior and the observations avoids squaring the condition number.
        system = np.vstack([np.eye(h.shape[1]) / sigma0**0.5, h[labels[lane]] / v_c**0.5])
        inverse = np.linalg.pinv(system)
        mean = inverse @ np.append(prior[lane] / sigma0**0.5, exemplars[lane] / v_c**0.5)
        variances = ((h @ inverse) ** 2).sum(axis=1)
        for actual, tolerance in (((learner.psi, learner.sigma), 1e-5), ((psi, sigma), 1e-4)):
            assert_close(actual[0][lane], mean, atol=tolerance)
            assert_close(actual[1][lane], inverse @ inverse.T, atol=tolerance * sigma0)
            assert_close(
                reference.compute_variances(h, actual[1][lane]), variances, rtol=10 * tolerance
            )


def compute_min_eigenvalue(sigma):
    return np.linalg.eigvalsh(sigma)[:, 0]


@pytest.mark.parametrize("constraint", ["psd", "pairwise"])
def test_only_psd_keeps_sigma_positive_semidefinite_at_the_published_parameters(constraint):
    model, options = build_model(f"mlga-distrib {constraint}")
    candidates = np.tile(model.build_candidate(options), (100, 1))
    schedule = draw_schedule(PAPER_DESIGN, 100, seed=3)
    learner = create_reference_learner(model, options, 4, candidates)
    run_reference(learner, PAPER_DESIGN, schedule)
    for sigma in (learner.sigma, run_production(model, 4, candidates, schedule)[2]):
        indefinite_proportion = np.mean(compute_min_eigenvalue(sigma) < -1e-8)
        assert indefinite_proportion == 0 if constraint == "psd" else indefinite_proportion > 0.8


@parametrize_category_count
def test_psd_holds_at_every_corner(category_count):
    model, options = build_model("mlga-distrib psd")
    candidates, design = (
        build_corner_candidates(model, options),
        build_uniform_design(category_count, 4, 5),
    )
    schedule = draw_schedule(design, len(candidates), seed=4)
    for stop in np.geomspace(design.trial_count, 1, 12).astype(int):
        schedule.feedback[:, stop:] = False
        sigma = run_production(model, category_count, candidates, schedule)[2]
        sigma = sigma[np.isfinite(sigma).all(axis=(1, 2))]
        assert len(sigma) > len(candidates) / 2
        assert np.all(compute_min_eigenvalue(sigma) >= -1e-6 * np.trace(sigma, axis1=1, axis2=2))


def test_reference_psd_constraint_changes_only_indefinite_matrices():
    rng = np.random.default_rng(5)
    root = rng.normal(size=(500, 3, 3))
    valid, arbitrary = root @ root.transpose(0, 2, 1), root + root.transpose(0, 2, 1)
    assert_close(reference.constrain_covariance(valid, "psd"), valid, atol=1e-12)
    assert compute_min_eigenvalue(reference.constrain_covariance(arbitrary, "psd")).min() > -1e-12
    assert (
        compute_min_eigenvalue(reference.constrain_covariance(arbitrary, "pairwise")).min() < -0.1
    )
