"""Parameters that several learners share."""

from catfit.models.core.parameters import Parameter

V_C = Parameter(
    "v_c",
    "variance of exemplars around their prototype",
    0.16,
    0.01,
    100.0,
    may_be_zero=False,
    may_differ=True,
    scale="log",
)


def define_response_variance(name: str, meaning: str, default: float) -> Parameter:
    """Return a constant variance of productions, which makes `motor_sd` redundant."""
    return Parameter(
        name, meaning, default, 1e-4, 10, task="production", replaces="motor_sd", scale="log"
    )
