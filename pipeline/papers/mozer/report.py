"""The text of the reproduction of Mozer, Jones and Shettel."""

from catfit.papers.mozer.result import Claim, MozerResult
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    format_number,
    format_with_error,
)

_CLAIM_HEADER = ("claim", "paper", "rule")


def build_mozer_document(result: MozerResult) -> Document:
    """Return a table of claims for the published parameters, and one for the other models."""
    losses = ", ".join(
        f"{name} {format_number(loss, '.3g')}" for name, loss in result.losses.items()
    )
    tables = [
        Table(
            "mlga-distrib at the published parameters",
            (*_CLAIM_HEADER, "pairwise", "verdict", "psd", "verdict"),
            [_build_claim_row(claim) for claim in result.claims if "psd" in claim.checks],
            "Simulated ± Monte Carlo standard error. > and < must hold by three standard errors.",
        ),
        Table(
            "The other models, at their best fits",
            (*_CLAIM_HEADER, "simulated", "verdict"),
            [_build_claim_row(claim) for claim in result.claims if "psd" not in claim.checks],
            "The paper gives no parameters for these. Their losses against the human targets: "
            f"{losses}.",
        ),
    ]
    counts, replication_count = result.get_metrics(), result.simulated["pairwise"].replications
    headline = [
        f"{counts['reproduced']} of the paper's {counts['claims']} numbers and claims reproduce."
    ]
    methods = [
        f"Each statistic is pooled over {replication_count:,} simulated replications with seed "
        f"{result.seed}; the paper used 100. Figures 4 and 5 and the claims about them use fewer, "
        "and their tables hold both constraints. Each of the other three models was fitted to the "
        "default targets, as the runs in the directory fits describe. Human values are Jones and "
        "Mewhort's (2003), as Mozer, Jones and Shettel (2006) report them."
    ]
    return Document("Mozer, Jones and Shettel (2006), simulated", headline, tables, methods)


def _build_claim_row(claim: Claim) -> tuple[str, ...]:
    cells = [claim.claim, claim.paper, claim.rule]
    for check in claim.checks.values():
        value = format_with_error(check.value, check.standard_error)
        cells += [MISSING_CELL if check.value is None else value, check.verdict]
    return tuple(cells)
