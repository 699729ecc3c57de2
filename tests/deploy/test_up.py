"""docker/up with a mock `docker`, and the configuration that it starts."""

import json
from pathlib import Path

import pytest

from tests.deploy.compose import ComposeProject


@pytest.fixture
def project(tmp_path):
    return ComposeProject(tmp_path)


@pytest.fixture
def services(project):
    return project.load_config()["services"]


def test_mlflow_url_is_rewritten_to_published_port(project):
    result = project.run_up("--json", MLFLOW_PORT="5123")
    assert result.stdout == "{}\n"
    assert result.stderr == "MLflow: http://127.0.0.1:5123/#/experiments/1\n"


def test_engine_cpus_are_divided_among_workers(project):
    project.run_up(WORKERS="4")
    *_, up_call, _ = project.read_docker_calls()
    assert up_call.startswith("WORKER_CPUS=2 ")
    assert up_call.endswith("--scale worker=4")


def test_job_exit_code_is_propagated(project):
    project.run_up(expected_exit_code=143, JOB_EXIT_CODE="143")


def test_secrets_are_generated_once_in_private_directory(project):
    project.run_up()
    secrets = project.read_secrets()
    assert [len(secret) for secret in set(secrets)] == [64, 64]
    assert Path("docker/secrets").stat().st_mode & 0o077 == 0
    project.run_up()
    assert project.read_secrets() == secrets


def test_secrets_are_absent_from_config(project):
    project.run_up()
    config = json.dumps(project.load_config())
    assert [secret in config for secret in project.read_secrets()] == [False, False]


def test_secrets_beside_study_are_not_sent_to_job(project):
    project.run_up()
    Path("study.toml").write_text("seed = 123456")
    project.run_up("study.toml")
    job_input = project.read_job_input()
    assert b"seed = 123456" in job_input
    assert [secret.encode() in job_input for secret in project.read_secrets()] == [False, False]


def test_pattern_that_matches_secrets_is_rejected(project):
    project.run_up()
    Path("study.toml").write_text('data.file = "docker/*/*"')
    assert (
        "secret of the Compose stack" in project.run_up("study.toml", expected_exit_code=2).stderr
    )


def test_temporary_archive_is_deleted(project, tmp_path):
    Path("temporary").mkdir()
    project.run_up(TMPDIR=str(tmp_path / "temporary"))
    assert list(Path("temporary").iterdir()) == []


def test_missing_study_is_rejected_before_docker_is_called(project):
    assert "missing.toml" in project.run_up("missing.toml", expected_exit_code=2).stderr
    assert project.read_docker_calls() == []


def test_zero_workers_is_rejected(project):
    assert "WORKERS" in project.run_up(expected_exit_code=2, WORKERS="0").stderr


def test_only_mlflow_is_published_and_only_on_loopback(services):
    published_ports = [
        (name, port["host_ip"]) for name in services for port in services[name].get("ports", [])
    ]
    assert published_ports == [("mlflow", "127.0.0.1")]


def test_services_are_unprivileged(services):
    for name, service in services.items():
        assert not {"privileged", "network_mode", "user", "container_name"} & set(service)
        assert name == "postgres" or service["cap_drop"] == ["ALL"]


def test_long_running_services_have_health_checks(services):
    assert [name for name in services if "healthcheck" not in services[name]] == ["job"]


def test_ray_services_have_token_and_shared_memory(services):
    for name in ("head", "worker", "job"):
        assert services[name]["environment"]["RAY_AUTH_MODE"] == "token"
        assert int(services[name]["shm_size"]) > 400_000_000


def test_state_is_stored_in_named_volumes(services):
    for name in ("postgres", "mlflow", "job"):
        assert [volume["type"] for volume in services[name]["volumes"]] == ["volume"]
    assert "volumes" not in services["worker"]
