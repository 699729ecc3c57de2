import numpy as np
from numpy.testing import assert_allclose

from catfit.search.optimizers.refinement import refine_least_squares


def test_refinement_reaches_zero_residuals_next_to_a_divergent_region():
    def compute_residuals(points):
        x, y = points.T
        return np.where(y > 0.62, np.nan, [(x * y - 0.24) / 0.01, (x - 0.4) / 0.01])

    assert_allclose(
        refine_least_squares(compute_residuals, np.array([0.45, 0.5])), [0.4, 0.6], atol=1e-3
    )
