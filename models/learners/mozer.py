"""The four models of Mozer, Jones and Shettel (2006), with their default parameters.

The paper prints parameters for mlga-distrib only, and describes its eps_practice only as "large".
The other models' defaults are examples.
"""

from catfit.models.learners.distributed import DISTRIBUTED
from catfit.models.learners.local import LOCAL
from catfit.models.learners.rules import gradient_ascent, kalman_filter

MOZER_MODELS = (
    gradient_ascent(
        DISTRIBUTED,
        {
            "eps_psi": 0.0075,
            "eps_sigma_off": 1.5e-6,
            "eps_sigma_diag": 1.5e-7,
            "sigma0": 0.01,
            "v_c": 0.16,
            "eps_practice": 0.02,
        },
    ),
    gradient_ascent(
        LOCAL,
        {
            "eps_psi": 0.05,
            "eps_sigma_diag": 2.5e-4,
            "sigma0": 0.1,
            "v_c": 0.06,
            "eps_practice": 0.13,
        },
    ),
    kalman_filter(DISTRIBUTED, {"sigma0": 0.1, "v_c": 2.0}),
    kalman_filter(LOCAL, {"sigma0": 2.0, "v_c": 2.0}),
)
