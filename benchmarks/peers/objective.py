"""The search problem: `mlga-distrib` against the human accuracies and SDs."""

import math

from optuna.distributions import BaseDistribution, FloatDistribution

MODEL = "mlga-distrib"
RANGES = {
    "eps_psi": (1e-4, 1.0),
    "eps_sigma_off": (1e-9, 1e-3),
    "eps_sigma_diag": (1e-9, 0.1),
    "sigma0": (1e-4, 1.0),
    "v_c": (0.01, 4.0),
    "eps_practice": (1e-3, 3.0),
}
SPACE: dict[str, BaseDistribution] = {
    name: FloatDistribution(low, high, log=True) for name, (low, high) in RANGES.items()
}
TARGETS = {
    "accuracy_first_block": 0.78,
    "accuracy_last_block": 0.91,
    "sd_first_half": 0.43,
    "sd_second_half": 0.33,
}
TOLERANCE = 0.02
# Exceeds the loss of any candidate that does not diverge.
DIVERGENCE_LOSS = 1e9


def compute_loss(statistics: dict[str, float]) -> float:
    """Return the loss. Diverged candidates rank last, by divergence count, to guide a sampler."""
    total = sum(((statistics[name] - value) / TOLERANCE) ** 2 for name, value in TARGETS.items())
    if statistics["divergence_count"] or not math.isfinite(total):
        return DIVERGENCE_LOSS + statistics["divergence_count"]
    return total
