"""Export a run directory to MLflow in the background. An MLflow failure never stops a search."""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from catfit.errors import CatfitError
from catfit.models.core.columns import Row
from catfit.models.core.ordered_learner import HEAD_START
from catfit.reporting.results import RunResult
from catfit.search.history import find_improvement_indices, rank_finalists
from catfit.storage.files import format_location
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import FIGURES, REPORT, RUNS_DIRECTORY, SUMMARY
from catfit.storage.tracking import Record, Store, Tracker, build_runs_url

# A child run costs as much time as tens of candidates; Parquet has all starts and finalists.
MAX_FINALIST_RUNS_PER_START = 2
MAX_START_RUNS = 100  # plus the start of the best fit
_NON_METRIC_COLUMNS = {
    "acceptable",
    "fit_id",
    "number",
    "replications",
    "runaways",
    "start",
    "status",
}
_MIN_UPDATE_INTERVAL_SECONDS = 3.0

logger = logging.getLogger(__name__)


class MlflowExporter:
    """Exports one parent run, with a child for each start and for each start's best finalists.

    If participants or cells are fitted separately, the children are those fits. As a context
    manager, it marks the parent as failed or killed when the block raises.

    Args:
        run_directory: The run to export.
        wait_for_server: Whether to wait for a rate-limited or unavailable server; see `Tracker`.

    Attributes:
        tracking_uri: The store's URI without credentials.
    """

    def __init__(self, run_directory: RunDirectory, *, wait_for_server: bool = False) -> None:
        manifest = run_directory.read_manifest()
        self._run_directory, self._wait_for_server = run_directory, wait_for_server
        self._key, self._command = manifest["run_id"], manifest["command"]
        self._study = manifest["study"]
        likelihood, data = self._study.get("likelihood"), self._study.get("data") or {}
        self._has_start_records = not likelihood or (likelihood["pooled"] and not data.get("by"))
        self._store = Store.from_environment(RUNS_DIRECTORY)
        self.tracking_uri = self._store.redacted_uri
        self._tracker: Tracker | None = None
        self._loaded_parts: set[str] = set()
        self._start_rows: dict[int, Row] = {}
        self._finalist_part_by_start: dict[int, str] = {}
        self._published_starts: set[int] = set()
        self._executor = ThreadPoolExecutor(1)
        self._pending_update: Future[None] | None = None
        self._next_update_time = 0.0
        self._has_warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *error: object) -> None:
        if error_type and self._pending_update and not self._has_warned:
            status = "FAILED" if issubclass(error_type, Exception) else "KILLED"
            self._executor.submit(self._publish_or_warn, status, None)
        self._executor.shutdown()

    def schedule_update(self, force: bool = False) -> None:
        """Publish the finished starts in the background. Calls are throttled unless `force`."""
        is_idle = not self._pending_update or self._pending_update.done()
        if is_idle and (force or time.monotonic() > self._next_update_time):
            self._pending_update = self._executor.submit(self._publish_or_warn, "RUNNING", None)

    def publish_result(self, result: RunResult) -> None:
        """Publish `result` and wait for completion. A failure is logged as a warning."""
        self._executor.submit(self._publish_or_warn, "FINISHED", result).result()
        if self._tracker and self._store.is_server:
            url = build_runs_url(self.tracking_uri, self._tracker.experiment_id)
            logger.info("MLflow: %s", url)

    def publish(self, status: str, result: RunResult | None) -> str:
        """Publish synchronously, and return the parent's MLflow run id.

        Args:
            status: The parent's MLflow status.
            result: The result, or None if the run is unfinished.

        Raises:
            CatfitError: The run directory cannot be read or MLflow cannot be updated.
        """
        if self._has_start_records:
            self._load_new_parts()
        selected_starts = {start for start in self._start_rows if start < MAX_START_RUNS}
        if result and (best_start := result.get_best_start()) is not None:
            selected_starts.add(best_start)
        new_starts = sorted(selected_starts - self._published_starts)
        parent = self._build_parent_record(status)
        parent = self._add_result(parent, result) if result else parent
        children = [child for start in new_starts for child in self._build_start_records(start)]
        for record in result.build_child_records() if result else ():
            children.append(replace(record, key=f"{self._key}-{record.key}"))
        if result and (level := result.interval_level):
            # A separate run, because intervals can be added after the parent has finished.
            children.append(
                Record(
                    key=f"{self._key}-uncertainty-{level}",
                    name=f"{level:.0%} intervals",
                    metrics=result.get_interval_metrics(),
                    tags={"catfit.kind": "uncertainty"},
                    artifacts=parent.artifacts,
                )
            )
        try:
            if not self._tracker:
                self._tracker = Tracker(self._store, wait_for_server=self._wait_for_server)
            run_id = self._tracker.publish(parent, children)
        except Exception as error:  # MLflow propagates its database's and HTTP client's errors
            self._tracker = None
            cause = self._store.redact_credentials(str(error) or repr(error)).splitlines()[0][:300]
            raise CatfitError(f"cannot update MLflow at {self.tracking_uri}: {cause}") from None
        self._published_starts.update(new_starts)
        return run_id

    def _publish_or_warn(self, status: str, result: RunResult | None) -> None:
        initial_cpu_time = time.thread_time()
        try:
            self.publish(status, result)
        except CatfitError as error:
            if result or not self._has_warned:
                logger.warning("%s. Nothing is lost: catfit sync publishes the run later.", error)
            self._has_warned = True
        # Limit the export to 10% of one core.
        cpu_seconds = time.thread_time() - initial_cpu_time
        interval = max(_MIN_UPDATE_INTERVAL_SECONDS, 9 * cpu_seconds)
        self._next_update_time = time.monotonic() + interval

    def _load_new_parts(self) -> None:
        # A start's row is written after its finalists, so `starts` must be listed first.
        for part in [
            *self._run_directory.list_parts("starts"),
            *self._run_directory.list_parts("finalists"),
        ]:
            if part in self._loaded_parts:
                continue
            table = self._run_directory.read_part(part)
            if part.startswith("starts"):
                self._start_rows |= {row["start"]: row for row in table.to_pylist()}
            else:
                starts = table["start"].unique().to_pylist()
                self._finalist_part_by_start |= dict.fromkeys(starts, part)
            self._loaded_parts.add(part)

    def _build_parent_record(self, status: str) -> Record:
        location = format_location(self._run_directory.location)
        start_rows = [self._start_rows[start] for start in sorted(self._start_rows)]
        return Record(
            key=self._key,
            name=PurePath(location).name,
            parameters=dict(_flatten_settings(self._study)),
            series={"best_loss_so_far": _compute_best_loss_curve(start_rows)},
            tags={"catfit.kind": self._command, "catfit.folder": location},
            status=status,
        )

    def _build_start_records(self, start: int) -> Iterator[Record]:
        """Yield the record of `start`, then those of its best finalists."""
        start_row, finalists = self._start_rows[start], []
        if part := self._finalist_part_by_start.get(start):
            table = self._run_directory.read_part(part)
            finalists = rank_finalists(table.filter(table["start"].to_numpy() == start).to_pylist())
        counts = {name: start_row[name] for name in ("candidates", "runaway_candidates")}
        # A start has its best finalist's values, so starts are compared on fresh replications.
        best = self._build_finalist_record(finalists[0]) if finalists else Record("", "")
        yield replace(
            best,
            key=f"{self._key}-{start}",
            name=f"start {start}",
            metrics={**best.metrics, **counts},
            series={"best_loss_so_far": _compute_best_loss_curve([start_row], first_start=start)},
            tags={**best.tags, "catfit.kind": "start"},
        )
        yield from map(self._build_finalist_record, finalists[:MAX_FINALIST_RUNS_PER_START])

    def _build_finalist_record(self, row: Row) -> Record:
        parameter_names = {*self._study["ranges"], *self._study["fixed"], HEAD_START.name}
        excluded_columns = _NON_METRIC_COLUMNS | parameter_names | {f"{name}_se" for name in row}
        tags = {"catfit.acceptable": row["acceptable"]} if "acceptable" in row else {}
        return Record(
            key=f"{self._key}-{row['start']}-{row['number']}",
            name=f"finalist {row['start']}.{row['number']}",
            parameters={name: row[name] for name in self._study["ranges"]},
            metrics={name: row[name] for name in row if name not in excluded_columns},
            tags={"catfit.kind": "finalist", **tags},
        )

    def _add_result(self, parent: Record, result: RunResult) -> Record:
        """Return `parent` with the findings, best parameters, metrics and artifacts of `result`."""
        # MLflow renders the note as Markdown, and findings may quote users' labels.
        note = re.sub(r"([][<>\\`*])", r"\\\1", "\n\n".join(result.findings))
        tags = {**parent.tags, "mlflow.note.content": note[:7000], **result.get_tags()}
        parameters = dict(parent.parameters)
        for name, value in result.get_best_parameters().items():
            parameters[f"best.{name}" if name in self._study else name] = value  # such as `seed`
        files = self._run_directory.files
        figures = [
            f"{FIGURES}/{name}" for name in files.list_names(FIGURES) if name.endswith(".svg")
        ]
        artifacts = {PurePath(name).name: files.read(name) for name in (REPORT, SUMMARY, *figures)}
        return replace(
            parent,
            parameters=parameters,
            metrics=result.get_metrics(),
            tags=tags,
            artifacts=artifacts,
        )


def _compute_best_loss_curve(
    start_rows: Sequence[Row], first_start: int = 0
) -> list[tuple[int, float]]:
    """Return (candidate count, lowest loss) at each improvement, with the starts concatenated.

    The curve ends at the first missing start, so that later calls only append points.
    """
    steps, losses, offset = [], [], 0
    for expected_start, row in enumerate(start_rows, first_start):
        if row["start"] != expected_start:
            break
        steps += [offset + number + 1 for number in row["improved_at"]]
        losses += row["improved_to"]
        offset += row["candidates"]
    return [
        (steps[index], losses[index]) for index in find_improvement_indices(np.array(losses, float))
    ]


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted key, value) for each nested setting that is not None."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value
