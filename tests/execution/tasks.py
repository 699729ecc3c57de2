"""Functions for workers. They are separate from the test modules, which are slow to import."""

import time
from functools import partial

SLEEP_SECONDS = 0.3


def measure_sleep(item):
    """Sleep, and return the start and end on the machine's monotonic clock."""
    start = time.monotonic()
    time.sleep(SLEEP_SECONDS)
    return start, time.monotonic()


def wait_for_peers(directory, peer_count, index):
    """Block until `peer_count` calls are running at once."""
    (directory / str(index)).touch()
    deadline = time.monotonic() + 120
    while len(list(directory.iterdir())) < peer_count:
        assert time.monotonic() < deadline, f"fewer than {peer_count} workers started"
        time.sleep(0.05)


def iter_intervals(map_function, items):
    """A `StreamingTask`. Ray calls `send` on it, which `yield from` would forward to a `map`."""
    for interval in map_function(measure_sleep, items):  # noqa: UP028
        yield interval


def build_timed_task(job_ids, executor):
    return partial(iter_intervals, map, job_ids)


def build_nested_task(job_ids, executor):
    return partial(iter_intervals, executor.map, range(6))
