"""Ranges map to the unit interval."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from catfit.models.core.ordered_learner import HEAD_START
from catfit.search.space import Space


@given(quantile=st.floats(0, 1))
@example(quantile=2.5e-20)
def test_every_point_of_a_range_is_a_valid_value(quantile):
    (value,) = Space({"head_start": (0, 1)}, {"head_start": "linear"}).from_unit(
        np.array([quantile])
    )
    assert HEAD_START.validate_value(value) == pytest.approx(quantile, abs=1e-15)


@pytest.mark.parametrize("scale", ["linear", "log"])
@given(low=st.floats(-1e6, 1e6), width=st.floats(1e-3, 1e6), quantile=st.floats(0, 1))
def test_range_maps_to_the_unit_interval_and_back(scale, low, width, quantile):
    low = round(low, 6) if scale == "linear" else abs(low) + 1e-6
    space = Space({"a": (low, low + width)}, {"a": scale})
    value = space.from_unit(np.array([quantile]))
    assert low <= value[0] <= low + width
    assert_allclose(space.to_unit(value), quantile, atol=1e-4)


@pytest.mark.parametrize(("scale", "expected"), [("linear", 50.5), ("log", 10)])
def test_centre_of_a_positive_range_depends_on_the_scale(scale, expected):
    assert_allclose(Space({"a": (1, 100)}, {"a": scale}).from_unit(np.array([0.5])), expected)
