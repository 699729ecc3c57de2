"""Read the stored result of a run of any kind."""

from catfit.analyses.compare.result import ComparisonResult
from catfit.analyses.describe.result import DescriptionResult
from catfit.analyses.map.result import MapResult
from catfit.analyses.observe.result import ObserveResult
from catfit.analyses.recover.result import RecoveryResult
from catfit.execution.run import read_result
from catfit.fitting.methods.registry import METHODS
from catfit.papers.kittur.result import KitturResult
from catfit.papers.mozer.result import MozerResult
from catfit.reporting.results import RunResult
from catfit.storage.run_directory import RunDirectory

RESULT_TYPES: tuple[type[RunResult], ...] = (
    ComparisonResult,
    DescriptionResult,
    KitturResult,
    MapResult,
    MozerResult,
    ObserveResult,
    RecoveryResult,
)


def read_any_result(directory: RunDirectory) -> RunResult | None:
    """Return the stored result, or None if the run is unfinished. See `read_result`."""
    fit_types = (method.result_type for method in METHODS.values())
    return read_result(directory, (*RESULT_TYPES, *fit_types))
