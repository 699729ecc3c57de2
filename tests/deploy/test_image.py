"""The image without other services, as under `docker run --network none`."""

import json
import re

from catfit import load_study
from tests.deploy.hosts import PROJECT_ROOT, create_network, run_command
from tests.deploy.image import PYTHON_VERSION
from tests.support import read_sorted_table, search_mlflow_runs


def test_default_command_runs_default_fit_as_unprivileged_user(image, tmp_path):
    runs_directory = image.create_volume(tmp_path / "runs", "/work/runs")
    arguments = [*image.config["Entrypoint"], *image.config["Cmd"]]
    command = image.build_command(arguments, mounts=[(runs_directory, "/work/runs", False)])
    with create_network(tmp_path) as hosts:
        hosts["router"].run_command(*command, timeout=900)

    (summary_file,) = runs_directory.glob("*/summary.json")
    search = load_study(None).search
    assert len(read_sorted_table(summary_file.parent)) == search.starts * search.candidates
    assert json.loads(summary_file.read_text())["best"]["acceptable"]
    assert summary_file.with_name("report.html").stat().st_uid == image.user_id != 0
    _, runs = search_mlflow_runs(f"sqlite:///{runs_directory}/mlflow.db")
    assert [run.info.status for run in runs if run.data.tags["catfit.kind"] == "fit"] == [
        "FINISHED"
    ]


def test_telemetry_and_metadata_requests_are_disabled(image):
    assert image.environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert "://" not in image.environment["RAY_USAGE_STATS_REPORT_URL"]
    assert image.environment["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert image.environment["MLFLOW_MODEL_CATALOG_URI"] == ""
    command = image.build_command(["sh", "-c", "cat ~/ray_bootstrap_config.yaml"])
    assert run_command(*command).stdout == "{}\n"


def test_build_tools_and_secrets_are_absent(image):
    for path in ("opt/uv", "source", "run/secrets/certificates"):
        assert not (image.root / path).exists()
    site_packages = image.root / f"opt/catfit/lib/python{PYTHON_VERSION}/site-packages"
    assert (site_packages / "catfit").is_dir()
    assert not (site_packages / "pytest").exists()


def test_dockerfile_uses_project_python_and_uv_versions():
    dockerfile = (PROJECT_ROOT / "docker/Dockerfile").read_text()
    uv_version = re.search(r"UV_VERSION := (\S+)", (PROJECT_ROOT / "Makefile").read_text())[1]
    assert f"ARG BASE_IMAGE=docker.io/library/python:{PYTHON_VERSION}-slim\n" in dockerfile
    assert f"ARG UV_VERSION={uv_version}\n" in dockerfile
