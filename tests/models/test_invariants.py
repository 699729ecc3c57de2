"""Properties that hold for any parameters in the ranges, and any seed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.estimates import Replications
from catfit.models.core.simulator import Simulator
from catfit.models.registry import PAPER_MODELS
from catfit.models.responses.tasks import PRODUCTION
from tests.models.support import assert_close, build_model

QUANTILES = st.lists(st.floats(0, 1), min_size=12, max_size=12)
SEEDS = st.integers(0, 2**32)
DESIGN = BlockDesign(((3,) * 4,) * 3, 1)
# These need no correct response and no repeated target.
ALWAYS_DEFINED = {"accuracy_first_block", "accuracy_last_block", "sd_first_half", "sd_second_half"}
parametrize_model = pytest.mark.parametrize("name", PAPER_MODELS)


def create_simulator(name):
    return Simulator(build_model(name)[0], PRODUCTION, DESIGN)


def build_candidate(name, quantiles, **fixed):
    """Return the candidate at these `quantiles` of the log-uniform ranges."""
    model, _ = build_model(name)
    searched = (p for p in model.parameters if p.searched)
    values = {
        p.name: p.low * (p.high / p.low) ** q for p, q in zip(searched, quantiles, strict=False)
    }
    return model.build_candidate(values | fixed)


@parametrize_model
@settings(max_examples=15)
@given(quantiles=QUANTILES, seed=SEEDS)
def test_statistics_stay_within_their_bounds(name, quantiles, seed):
    values, errors, divergence_counts = create_simulator(name).estimate_statistics(
        build_candidate(name, quantiles)[None], Replications(20, seed)
    )
    assume(not divergence_counts[0])
    defined = {key for key in PRODUCTION.all_statistics if not np.isnan(values[key][0])}
    assert defined >= ALWAYS_DEFINED
    assert all(errors[key][0] >= 0 for key in ALWAYS_DEFINED)
    for key in defined:
        low, high = PRODUCTION.all_statistics[key].bounds
        assert low <= values[key][0] <= high, key


@parametrize_model
@settings(max_examples=5)
@given(seed=SEEDS)
def test_every_statistic_is_defined_at_the_defaults(name, seed):
    values, errors, _ = create_simulator(name).estimate_statistics(
        build_candidate(name, [])[None], Replications(128, seed)
    )
    for key, value in values.items():
        assert np.isfinite(value).all(), key
        assert (errors[key] >= 0).all(), key
    assert_close(values["push_table"].sum(axis=-1), 0, atol=1e-9)


@parametrize_model
@settings(max_examples=15)
@given(quantiles=QUANTILES, seed=SEEDS)
def test_statistics_do_not_depend_on_other_candidates(name, quantiles, seed):
    simulator, replications = create_simulator(name), Replications(20, seed)
    candidates = np.array([build_candidate(name, q) for q in (quantiles[::-1], quantiles)])
    unbatched = simulator.estimate_statistics(candidates[1:], replications, False)
    batched = simulator.estimate_statistics(candidates, replace(replications, coarse=True))
    assert unbatched.divergence_counts[0] == batched.divergence_counts[1]
    assume(not unbatched.divergence_counts[0])
    for key, value in unbatched.values.items():
        assert_allclose(
            value[0], batched.values[key][1], 1e-6, 1e-6, equal_nan=key not in ALWAYS_DEFINED
        )


@pytest.mark.parametrize("name", ["kfu-local", "kfu-distrib"])
@settings(max_examples=25)
@given(quantiles=QUANTILES, seed=SEEDS)
def test_kalman_variance_is_positive_and_never_increases(name, quantiles, seed):
    candidate = build_candidate(name, quantiles)
    (arrays,) = create_simulator(name).iter_trial_arrays(candidate, Replications(4, seed))
    for target, prototype_sd in zip(arrays["target"], arrays["prototype_sd"], strict=True):
        for category in range(1, 5):
            sd = prototype_sd[target == category]
            assert (sd[1:] <= sd[:-1] * (1 + 1e-5)).all()
            assert sd.min() > 0


@parametrize_model
@settings(max_examples=10)
@given(quantiles=QUANTILES, head_start=st.floats(0.01, 1))
def test_head_start_is_a_proportion_of_the_distance_to_the_centres(name, quantiles, head_start):
    candidate = build_candidate(name, quantiles, head_start=head_start)
    (arrays,) = create_simulator(name).iter_trial_arrays(candidate, Replications(16, 0))
    expected = 3 + head_start * (arrays["target"][:, 0] + 0.5 - 3)
    assert_close(arrays["prototype_mean"][:, 0], expected, atol=1e-5)
