"""The life cycle of a run: claim its directory, compute or reuse its result, report and export."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from catfit.config.identity import compute_digest
from catfit.execution.executor import Executor
from catfit.execution.jobs import ResumableJobs, run_jobs
from catfit.execution.mlflow_export import MlflowExporter
from catfit.execution.options import RunOptions
from catfit.execution.replacement import Extension, Overwrite
from catfit.execution.versions import (
    LATER_VERSIONS,
    describe_mixed_versions,
    describe_outdated_versions,
    get_all_versions,
    get_code_versions,
    get_writer_versions,
)
from catfit.reporting.results import RunResult, Seconds
from catfit.storage.run_directory import FORMAT_VERSION, CorruptFileError, RunDirectory
from catfit.storage.run_layout import (
    MANIFEST,
    PARTITIONED_TABLES,
    REPORT,
    RUNS_DIRECTORY,
    SUMMARY,
    list_run_contents,
)

logger = logging.getLogger(__name__)


def read_result[R: RunResult](directory: RunDirectory, result_types: Iterable[type[R]]) -> R | None:
    """Return the stored result as one of `result_types`, or None if the run is unfinished.

    Raises:
        CorruptFileError: The summary is invalid, or of another kind.
    """
    if not directory.files.has_file(SUMMARY):
        return None
    summary = directory.read_json(SUMMARY) | {"folder": directory.location}
    types_by_kind = {cls.model_fields["kind"].default: cls for cls in result_types}
    try:
        return types_by_kind[str(summary["kind"])].model_validate(summary)
    except KeyError, ValueError:
        raise CorruptFileError(f"{SUMMARY} in {directory.location} is corrupt") from None


class Run:
    """A claimed run directory. Obtain one from `open_run`."""

    def __init__(
        self, directory: RunDirectory, exporter: MlflowExporter, options: RunOptions
    ) -> None:
        self.directory, self._exporter, self._options = directory, exporter, options
        self._start_time = time.monotonic()

    def get_nested_options(self, name: str) -> RunOptions:
        """Return the options for a run in the subdirectory `name`."""
        return RunOptions(
            self.directory.files.get_subdirectory_location(name), progress=self._options.progress
        )

    def load_result[R: RunResult](self, result_type: type[R]) -> R | None:
        """Return the stored result, if its summary, report and final tables are intact."""
        try:
            result = read_result(self.directory, [result_type])
            if not (result and self.directory.files.has_file(REPORT)):
                return None
            names = set(result.tables) - set(PARTITIONED_TABLES)
            return result if all(self.directory.read_table(n).num_columns for n in names) else None
        except CorruptFileError:
            return None

    def reuse_result[R: RunResult](self, result: R) -> R:
        """Export a stored `result` again, and return it with a finding if the code has changed."""
        logger.info("This run had finished already, so its stored result is shown.")
        findings = describe_outdated_versions(result.versions)
        if findings:
            _write_report(self.directory, result.add_findings(findings), ["svg"])
        self._exporter.publish_result(result)
        return result.add_findings(findings)

    def compute_result[R: RunResult](
        self, compute: Callable[[Executor], R], figure_formats: Sequence[str] = ("svg", "pdf")
    ) -> R:
        """Call `compute` with an executor, then write and export its result."""
        self._record_versions()
        with ThreadPoolExecutor(1) as thread:
            with self._options.open_executor() as executor:
                result = compute(executor)
                mixed_versions = describe_mixed_versions(self.directory.read_manifest())
                result = self._add_run_fields(result.add_findings(mixed_versions))
                self._exporter.schedule_update(force=True)
                # The figures are drawn while Ray shuts down.
                report = thread.submit(_write_report, self.directory, result, figure_formats)
            report.result()
        return self._write_summary(result)

    def store_result[R: RunResult](self, result: R) -> R:
        """Write and export a `result` that was computed whole, with its attached tables."""
        for name, table in result.iter_attached_tables():
            self.directory.write_table(name, table)
        result = self._add_run_fields(result.attach_tables({}))
        self._exporter.schedule_update(force=True)
        _write_report(self.directory, result, ("svg", "pdf"))
        return self._write_summary(result)

    def run_jobs(self, jobs: ResumableJobs, executor: Executor) -> None:
        """Run the pending `jobs`, with this run's progress display and MLflow updates."""
        run_jobs(jobs, executor, self._options.progress, self._exporter.schedule_update)

    def _record_versions(self) -> None:
        """Record the current code versions in the manifest, before appending to the run."""
        manifest, current = self.directory.read_manifest(), get_code_versions()
        if current in (versions := get_writer_versions(manifest)):
            return
        contents = list_run_contents(manifest["command"], manifest["study"])
        has_results = any(name in contents for name in self.directory.files.list_names())
        first, *later = [*versions, current] if has_results else [current]
        self.directory.write_json(MANIFEST, manifest | {"versions": first, LATER_VERSIONS: later})

    def _add_run_fields[R: RunResult](self, result: R) -> R:
        run_fields = {
            "folder": self.directory.location,
            "format_version": FORMAT_VERSION,
            "run_id": self.directory.read_manifest()["run_id"],
            "tables": self.directory.list_tables(),
            "versions": get_all_versions(),
        }
        return result.model_copy(update=run_fields)

    def _write_summary[R: RunResult](self, result: R) -> R:
        """The summary is written last, so a run that has one is complete."""
        seconds = Seconds(search=result.seconds.search, total=time.monotonic() - self._start_time)
        result = result.model_copy(update={"seconds": seconds})
        self.directory.write_json(SUMMARY, result.model_dump(mode="json", exclude={"folder"}))
        self._exporter.publish_result(result)
        return result


@contextmanager
def open_run(
    command: str,
    identity: Mapping[str, Any],
    options: RunOptions,
    name: str | None = None,
    discard_starts: Callable[[RunDirectory, dict[str, Any]], None] | None = None,
) -> Iterator[Run]:
    """Claim the run directory for the duration of the block.

    Args:
        command: The command's name.
        identity: Every setting that the result depends on, as JSON values.
        options: The output location and the execution options.
        name: The prefix of the default directory, if not `command`.
        discard_starts: See `Extension`.

    Raises:
        InputError: The directory holds another run or other files, or is locked.
    """
    default_directory = RUNS_DIRECTORY / f"{name or command}-{compute_digest(identity)[:8]}"
    directory = RunDirectory(default_directory if options.out is None else options.out)
    replacement = (
        Overwrite(command, identity)
        if options.overwrite
        else Extension(command, identity, discard_starts)
    )
    claim = directory.claim(command, identity, get_code_versions(), replacement)
    with claim, MlflowExporter(directory) as exporter:
        yield Run(directory, exporter, options)


def _write_report(directory: RunDirectory, result: RunResult, formats: Sequence[str]) -> None:
    from catfit.reporting.html import write_report

    write_report(directory, result, formats)
