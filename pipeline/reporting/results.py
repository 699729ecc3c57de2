"""The base classes of results. Field names are JSON keys, and an undefined value is None."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_serializer

from catfit.errors import require_known
from catfit.models.core.columns import Columns
from catfit.models.core.estimates import Array
from catfit.reporting.document import Document, Table, format_with_error

if TYPE_CHECKING:
    import pyarrow as pa

    from catfit.reporting.figures import FigureSpec
    from catfit.storage.run_directory import RunDirectory
    from catfit.storage.tracking import Record

StatisticValues = dict[str, float | None]
type TableSource = Mapping[str, Any] | Callable[[], Mapping[str, Any] | pa.Table]


class Result(BaseModel):
    """An immutable result, or a part of one."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Curve(Result):
    """Nested lists. The push table has one list per target, indexed by the previous target."""

    values: list[Any]
    standard_errors: list[Any]


class Summary(Result):
    """Statistics and curves, human or simulated, with their standard errors."""

    statistics: StatisticValues
    standard_errors: StatisticValues
    curves: dict[str, Curve] = Field(repr=False)

    @classmethod
    def from_estimates(
        cls,
        names: Iterable[str],
        values: Mapping[str, Array],
        errors: Mapping[str, Array],
        **other_fields: Any,
    ) -> Self:
        """Build it from arrays whose first axis has length 1. `names` orders the statistics."""
        return cls(
            statistics={name: to_json_value(values[name][0]) for name in names},
            standard_errors={name: to_json_value(errors[name][0]) for name in names},
            curves={
                name: Curve(
                    values=to_json_value(curve[0]), standard_errors=to_json_value(errors[name][0])
                )
                for name, curve in values.items()
                if curve.ndim > 1
            },
            **other_fields,
        )

    def format_statistic(self, name: str) -> str:
        """Format a statistic with its standard error."""
        value = self.statistics.get(name)
        spec = "z.4f" if abs(value or 0) < 10 else "z.1f"
        return format_with_error(value, self.standard_errors.get(name), spec)

    def build_table(self, title: str, column_name: str) -> Table:
        """Return a table of every statistic."""
        rows = [(name, self.format_statistic(name)) for name in self.statistics]
        return Table(title, ("statistic", column_name), rows)

    def build_curve_columns(self, axis_names: Mapping[str, Sequence[str]]) -> dict[str, Columns]:
        """Return the columns of a long table for each curve, with indices from 1 on its axes."""
        tables = {}
        for name, curve in self.curves.items():
            values, errors = np.array(curve.values, float), np.array(curve.standard_errors, float)
            indices = np.indices(values.shape).reshape(values.ndim, -1) + 1
            columns = dict(zip(axis_names[name], indices, strict=True))
            tables[name] = {**columns, "value": values.ravel(), "standard_error": errors.ravel()}
        return tables


class SimulatedSummary(Summary):
    """One parameter set's statistics, pooled over its replications, divergent ones included."""

    parameters: dict[str, float]
    options: dict[str, str]
    replications: int
    runaways: int


class Seconds(Result):
    """The duration of the call that finished the run."""

    search: float = 0
    total: float = 0


@dataclass(frozen=True)
class _AttachedTables:
    """Excluded from comparisons, so that results are equal if their fields are."""

    sources: Mapping[str, TableSource] = field(default_factory=dict, compare=False)


class CommandResult(Result):
    """What a command returns. It may hold tables in memory, which are not part of its JSON."""

    _attached_tables: _AttachedTables = PrivateAttr(_AttachedTables())

    def attach_tables(self, sources: Mapping[str, TableSource]) -> Self:
        """Return a copy whose `table` method serves `sources`.

        Args:
            sources: By table name, its columns by name or a function that builds them on demand.
                Use `functools.partial` and not a lambda, so that the result can be pickled.
        """
        result = self.model_copy()
        result._attached_tables = _AttachedTables(sources)
        return result

    def iter_attached_tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Yield the name and the content of each table from `attach_tables`."""
        for name in self._attached_tables.sources:
            yield name, self._build_attached_table(name)

    def _build_attached_table(self, name: str) -> pa.Table:
        from catfit.storage.arrow import build_table  # imports PyArrow

        require_known(name, self._attached_tables.sources, "table")
        source = self._attached_tables.sources[name]
        columns = source() if callable(source) else source
        return build_table(columns) if isinstance(columns, Mapping) else columns

    def __repr__(self) -> str:
        """Show the fields that are scalars, and only the names of the others."""
        arguments = (
            f"{name}={value!r}" if isinstance(value, str | int | float | Path) else f"{name}=..."
            for name, value in self
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    __str__ = __repr__


class RunResult(CommandResult):
    """A result that can be stored in a run directory.

    A subclass imports its `report` and `figures` modules inside the two `build_` methods, so that
    Matplotlib is loaded only when a report is written.
    """

    kind: str
    findings: list[str]
    # The other fields are set when the run is written.
    folder: Path | str | None = None  # a string only for an S3 address
    format_version: int | None = None
    run_id: str | None = None
    tables: list[str] = Field([], repr=False)
    seconds: Seconds = Seconds()
    versions: dict[str, str] = Field({}, repr=False)

    @field_serializer("tables")
    def _list_stored_tables(self, names: list[str]) -> list[str]:
        """JSON names only the tables that its reader can open."""
        return [] if self.folder is None else names

    def attach_tables(self, sources: Mapping[str, TableSource]) -> Self:
        """See `CommandResult`. `Run.store_result` writes these tables to the run directory."""
        return super().attach_tables(sources).model_copy(update={"tables": sorted(sources)})

    def table(self, name: str = "candidates") -> pa.Table:
        """Return one of `tables`: from the run directory, or from memory if there is none.

        Raises:
            CatfitError: The directory or this table is missing.
        """
        if self.folder is None:
            return self._build_attached_table(name)

        from catfit.storage.run_directory import RunDirectory

        require_known(name, self.tables, "table")
        directory = RunDirectory(self.folder)
        directory.read_manifest()  # a deleted directory would otherwise read as empty
        return directory.read_table(name)

    def add_findings(self, findings: Iterable[str]) -> Self:
        """Return a copy with further findings."""
        return self.model_copy(update={"findings": [*self.findings, *findings]})

    def build_document(self) -> Document:
        """Return the text of the report and of the terminal output."""
        raise NotImplementedError

    def build_figures(self, directory: RunDirectory) -> list[FigureSpec]:
        """Return the report's figures, which may read the tables in `directory`."""
        raise NotImplementedError

    def get_metrics(self) -> StatisticValues:
        """Return the metrics of the parent run in MLflow."""
        return {}

    def get_tags(self) -> dict[str, Any]:
        """Return further tags of the parent run in MLflow."""
        return {}

    def get_best_parameters(self) -> dict[str, float]:
        """Return the free parameters of the best fit, where the run has a single one."""
        return {}

    def get_best_start(self) -> int | None:
        """Return the start that found that fit."""
        return None

    def build_child_records(self) -> list[Record]:
        """Return further child runs for MLflow. Their keys are relative to the parent's."""
        return []

    @property
    def interval_level(self) -> float | None:
        """The level of the result's intervals, if it has any."""
        return None

    def get_interval_metrics(self) -> StatisticValues:
        """Return the metrics of the intervals' child run in MLflow."""
        return {}


def split_options(values: Mapping[str, float | str]) -> dict[str, Any]:
    """Split a model's values into the fields `parameters` and `options`."""
    return {
        "parameters": {name: value for name, value in values.items() if not isinstance(value, str)},
        "options": {name: value for name, value in values.items() if isinstance(value, str)},
    }


def to_json_value(numbers: Any) -> Any:
    """Convert to a number or nested lists, with None for every value that is not finite."""
    array = np.asarray(numbers, float)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
