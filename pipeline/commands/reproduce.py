"""Simulate a paper's figures, and check its numbers and claims."""

from collections.abc import Callable

from catfit.config.reading import read_study
from catfit.errors import require_known
from catfit.execution.options import OutputLocation, RunOptions
from catfit.execution.run import Run, open_run
from catfit.papers.kittur.result import KitturResult
from catfit.papers.kittur.run import reproduce_kittur
from catfit.papers.mozer.result import MozerResult
from catfit.papers.mozer.run import reproduce_mozer

type PaperResult = MozerResult | KitturResult

_PAPERS: dict[str, tuple[type[PaperResult], Callable[[Run, int], PaperResult]]] = {
    "mozer": (MozerResult, reproduce_mozer),
    "kittur": (KitturResult, reproduce_kittur),
}


def reproduce(
    paper: str,
    *,
    seed: int = 0,
    out: OutputLocation = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> MozerResult | KitturResult:
    """Reproduce the `paper` "mozer" or "kittur". The fits that it needs are nested runs.

    The other arguments and the errors are those of `fit`.
    """
    paper, seed = paper.lower(), read_study(seed=seed).seed
    require_known(paper, _PAPERS, "paper")
    options = RunOptions(out, overwrite, workers, address, progress)
    result_type, reproduce_paper = _PAPERS[paper]
    with open_run("reproduce", {"paper": paper, "seed": seed}, options, paper) as run:
        if stored := run.load_result(result_type):
            return run.reuse_result(stored)
        return run.compute_result(lambda executor: reproduce_paper(run, seed))
