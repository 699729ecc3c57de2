import os
import shutil

import pandas as pd
import pytest

import catfit
from tests.deploy.hosts import can_create_namespaces, create_shared_directory
from tests.deploy.image import build_image
from tests.support import DELTA_RULE, run_command

# Deployed processes get a clean environment, and other BLAS kernels would round differently.
os.environ.pop("OPENBLAS_CORETYPE", None)

STUDY = """
model = "delta_rule.py:DeltaRule"
targets = ["sd_first_half", "max_deviation"]
data.file = "../data/*.csv"
statistics.max_deviation = "../plugins/deviations.py:compute_max_deviation"
search = { starts = 2, candidates = 64, finalist_replications = 256, report_replications = 256 }
"""
STATISTIC_SOURCE = """
from reductions import max_abs

def compute_max_deviation(trials):
    return max_abs(trials.deviation)
"""
IMPORTED_MODULE_SOURCE = """
import numpy as np

def max_abs(values):
    return np.nanmax(abs(values), axis=1)
"""


@pytest.fixture(scope="session")
def _namespace_privileges():
    if not can_create_namespaces():
        pytest.skip("requires root with permission to create network, mount and PID namespaces")


@pytest.fixture(scope="session")
def image(_namespace_privileges, tmp_path_factory):
    directory = tmp_path_factory.mktemp("image")
    try:
        yield build_image(directory)
    finally:
        shutil.rmtree(directory, ignore_errors=True)  # several gigabytes


@pytest.fixture
def shared_directory(_namespace_privileges):
    with create_shared_directory() as directory:
        yield directory


@pytest.fixture(scope="session")
def study_file(tmp_path_factory):
    """A study with two plug-ins and a pattern under `../data`, readable only by its owner."""
    project = tmp_path_factory.mktemp("project")
    for name in ("my study", "data", "plugins"):
        (project / name).mkdir(mode=0o700)
    catfit.simulate(design={"blocks": 4, "repeats": 3}, replications=4, out=project / "trials.csv")
    for participant, trials in pd.read_csv(project / "trials.csv").groupby("participant"):
        trials.to_csv(project / f"data/{participant}.csv", index=False)
    shutil.copy(DELTA_RULE, project / "my study/delta_rule.py")
    (project / "plugins/deviations.py").write_text(STATISTIC_SOURCE)
    (project / "plugins/reductions.py").write_text(IMPORTED_MODULE_SOURCE)
    (project / "my study/study.toml").write_text(STUDY)
    for file in project.glob("*/*"):
        file.chmod(0o600)
    return project / "my study/study.toml"


@pytest.fixture(scope="session")
def reference_run(study_file, tmp_path_factory):
    """The run directory of `catfit fit study_file --seed 1` on the host, with an embedded Ray."""
    directory = tmp_path_factory.mktemp("reference")
    run_command("fit", study_file, "--seed", 1, "--out", "run", cwd=directory)
    return directory / "run"
