"""Initialise this process as a Ray driver, without Ray's side effects on the process."""

import logging
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

# catfit reports the loss of a worker or of the embedded head itself.
_REDUNDANT_ERROR_TYPES = ("worker_died", "raylet_died")

logger = logging.getLogger(__name__)


def init_driver(address: str, **options: Any) -> None:
    """Call `ray.init(address, **options)`, leaving the SIGTERM handler as it is."""
    import ray
    from ray._private import ray_constants, utils, worker

    with (
        override_environment({"RAY_USAGE_STATS_ENABLED": "0"}),
        # Ray reads these from the environment on import, which the caller may have done already.
        patch.multiple(
            ray_constants,
            # Under `uv run`, Ray would upload the working directory and build a second environment.
            RAY_ENABLE_UV_RUN_RUNTIME_ENV=False,
            # Ray's C++ handler prints a stack trace on SIGTERM.
            RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True,
        ),
        # Ray's Python handler exits with status 15, and is never removed.
        patch.object(utils, "set_sigterm_handler", lambda handler: None),
        # Ray's listener prints log excerpts to stdout, which holds the command's result.
        patch.object(worker, "listen_error_messages", _log_cluster_errors),
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


def _log_cluster_errors(driver: Any, stop_event: threading.Event) -> None:
    """Log a one-line warning for each error that the cluster publishes to this driver."""
    import ray

    with suppress(OSError):  # the head died
        driver.gcs_error_subscriber.subscribe()
        job_ids = (None, ray.JobID.nil().binary(), driver.current_job_id.binary())
        while not stop_event.is_set():
            _, error = driver.gcs_error_subscriber.poll()
            if error and error["job_id"] in job_ids and error["type"] not in _REDUNDANT_ERROR_TYPES:
                logger.warning("Ray: %s", summarize_error(error["error_message"]))


def summarize_error(error: Exception | str) -> str:
    """Return the first sentence of a Ray error. The rest refers to temporary log files."""
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".") or type(error).__name__


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment `variables` inside the block.

    `patch.dict` would clear the whole environment to restore it, while other threads read it.
    """
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
