"""The result of reproducing Mozer, Jones and Shettel."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from catfit.reporting.document import Document
from catfit.reporting.results import Result, RunResult, SimulatedSummary, StatisticValues
from catfit.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from catfit.reporting.figures import FigureSpec


class ClaimCheck(Result):
    """A claim's simulated value in one variant of the model."""

    value: float | None
    standard_error: float | None
    verdict: Literal["reproduced", "not reproduced", "can't be checked"]


class Claim(Result):
    """`rule` says how the verdicts were computed. The keys of `checks` name the variants."""

    claim: str
    paper: str
    rule: str
    checks: dict[str, ClaimCheck]

    @property
    def main_verdict(self) -> str:
        """The verdict of the first variant, which is the paper's."""
        return next(iter(self.checks.values())).verdict


class MozerResult(RunResult):
    """`simulated` has the published parameters by constraint, and the other models' best fits."""

    kind: Literal["mozer"] = "mozer"
    claims: list[Claim]
    simulated: dict[str, SimulatedSummary] = Field(repr=False)
    losses: dict[str, float | None]
    seed: int

    def build_document(self) -> Document:
        from catfit.papers.mozer.report import build_mozer_document

        return build_mozer_document(self)

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        from catfit.papers.mozer.figures import build_mozer_figures

        return build_mozer_figures(self, directory)

    def get_metrics(self) -> StatisticValues:
        verdicts = [claim.main_verdict for claim in self.claims]
        return {"claims": len(verdicts), "reproduced": verdicts.count("reproduced")}
