"""Rebuild a run's report from its files alone."""

import os

from catfit.commands.stored_results import read_any_result
from catfit.errors import InputError
from catfit.execution.versions import describe_outdated_versions
from catfit.reporting.html import write_report
from catfit.reporting.results import RunResult
from catfit.storage.run_directory import RunDirectory


def report(folder: str | os.PathLike[str]) -> RunResult:
    """Write the report again, with its figures as SVG and PDF and its smaller tables as CSV.

    Args:
        folder: A run directory or an S3 address.

    Raises:
        InputError: `folder` contains no finished run, or another process is writing to it.
    """
    directory = RunDirectory(folder)
    directory.read_manifest()
    with directory.files.lock():
        if not (result := read_any_result(directory)):
            raise InputError(
                f"the run in {directory.location} is unfinished; its command resumes it"
            )
        result = result.add_findings(describe_outdated_versions(result.versions))
        write_report(directory, result, export=True)
    return result
