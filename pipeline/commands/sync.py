"""Publish a run directory to MLflow."""

import os
from contextlib import ExitStack

from catfit.commands.stored_results import read_any_result
from catfit.errors import CatfitError
from catfit.execution.mlflow_export import MlflowExporter
from catfit.reporting.results import Result
from catfit.storage.files import DirectoryLockedError
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import MANIFEST


class SyncResult(Result):
    """Where a run was published. `tracking_uri` has no credentials."""

    mlflow_run_id: str
    tracking_uri: str
    finished: bool


def sync(folder: str | os.PathLike[str]) -> SyncResult:
    """Publish the data of a run and its nested runs that are missing from MLflow.

    The run directory is only read, and the call is idempotent.

    Args:
        folder: The run directory, as a path or an S3 address.

    Returns:
        The outer run's MLflow id, and whether it and all nested runs are finished.

    Raises:
        InputError: `folder` contains no run, or another process is writing to it.
        CatfitError: MLflow cannot be updated.
    """
    run_directory = RunDirectory(folder)
    exporter = MlflowExporter(run_directory, wait_for_server=True)
    files = run_directory.files
    with ExitStack() as stack:
        try:
            stack.enter_context(files.lock())  # concurrent exporters could duplicate a run
        except DirectoryLockedError:
            raise
        except CatfitError:
            pass  # a read-only copy cannot be locked
        # Each call covers its descendants, so only the outermost nested runs are selected.
        names = files.find_subdirectories(MANIFEST)
        prefixes = tuple(f"{name}/" for name in names)
        nested = [
            sync(files.get_subdirectory_location(name))
            for name in names
            if not name.startswith(prefixes)
        ]
        result = read_any_result(run_directory)
        run_id = exporter.publish("FINISHED" if result else "KILLED", result)
    return SyncResult(
        mlflow_run_id=run_id,
        tracking_uri=exporter.tracking_uri,
        finished=result is not None and all(nested_run.finished for nested_run in nested),
    )
