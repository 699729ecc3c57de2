"""Execution options of a command, which do not affect its result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from catfit.execution.cluster import connect, validate_cluster_settings
from catfit.execution.executor import Executor

type OutputLocation = str | os.PathLike[str] | None

_active_executor: ContextVar[Executor | None] = ContextVar("active_executor", default=None)


@dataclass(frozen=True)
class RunOptions:
    """Options that never change a result. They are validated on construction.

    Attributes:
        out: The run directory or S3 address; by default it is named after the run's identity.
        overwrite: Whether to delete an existing run in the directory first.
        workers: The maximum number of workers; by default all.
        address: An existing Ray cluster.
        progress: Whether to show progress on stderr.
    """

    out: OutputLocation = None
    overwrite: bool = False
    workers: int | None = None
    address: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        validate_cluster_settings(self.address, self.workers)

    @contextmanager
    def open_executor(self) -> Iterator[Executor]:
        """Provide the active executor, or else connect to Ray for the duration of the block."""
        if executor := _active_executor.get():
            yield executor
            return
        with connect(self.address, self.workers):
            from catfit.execution.ray_executor import RayExecutor

            with use_executor(RayExecutor(self.workers)) as executor:
                yield executor


@contextmanager
def use_executor(executor: Executor) -> Iterator[Executor]:
    """Make every run inside the block use `executor`. Nested runs and unit tests rely on this."""
    with _active_executor.set(executor):
        yield executor
