"""The size limits and the memory of a search's driver."""

import tracemalloc
from pathlib import Path

import pytest

import catfit
from catfit.config.reading import read_study
from catfit.execution.executor import InProcessExecutor
from catfit.fitting.coordinator import SearchCoordinator
from catfit.fitting.resolution import resolve_study
from catfit.storage.run_directory import RunDirectory
from tests.fitting.support import LINE_STUDY


def measure_peak_bytes(start_count):
    """Return the peak allocation while a search is planned and its first batch is computed."""
    study = read_study(LINE_STUDY, search={"starts": start_count, "candidates": 16})
    problem = resolve_study(study).build_problem()
    tracemalloc.start()
    try:
        coordinator = SearchCoordinator(RunDirectory("run"), [problem])
        assert not coordinator.is_finished
        group = next(coordinator.iter_pending_groups())
        assert group.job_count == start_count
        assert next(InProcessExecutor().stream(*group, coordinator.build_task, 1))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_pending_starts(function_models):
    catfit.fit(LINE_STUDY, search={"starts": 1, "candidates": 16}, progress=False)  # imports
    # A list of the pending ids alone would take 3.6 MB.
    assert measure_peak_bytes(100_000) < measure_peak_bytes(10) + 100_000


def test_product_of_participants_and_starts_is_limited():
    catfit.simulate("kfu-local", design={"blocks": 1, "repeats": 2}, replications=30, out="t.csv")
    study = {"model": "kfu-local", "method": "likelihood", "search": {"starts": 100_000}}
    with pytest.raises(catfit.InputError, match="30 fits need 3,000,000 starts in all"):
        catfit.fit(study, data="t.csv")
    assert not Path("runs").exists()
