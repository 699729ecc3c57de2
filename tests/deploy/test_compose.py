"""The services of compose.yaml, each on a separate host, running the job of docker/up."""

import json
import re

import pytest

from tests.deploy.compose import ComposeEngine, ComposeProject
from tests.deploy.hosts import create_network, create_shared_directory, kill_process_tree
from tests.support import assert_same_run, wait_until

HOST_NAMES = ("postgres", "mlflow", "head", "worker1", "worker2", "job")
SEARCH_EXPERIMENTS_PATH = "ajax-api/2.0/mlflow/experiments/search"


@pytest.fixture(scope="module")
def project(study_file, tmp_path_factory):
    project = ComposeProject(tmp_path_factory.mktemp("compose"))
    project.run_up(study_file, "--seed", 1, "--json")
    return project


@pytest.fixture(scope="module")
def engine(project, image):
    with create_shared_directory() as directory, create_network(directory, *HOST_NAMES) as hosts:
        engine = ComposeEngine(project.load_config(), image, hosts, directory)
        try:
            engine.start_services(postgres="postgres", head="head")
            engine.start_services(mlflow="mlflow", worker1="worker", worker2="worker")
            yield engine
        finally:
            engine.stop_services()


@pytest.fixture(scope="module")
def job_result(project, engine):
    """Replay the `docker compose run` call of docker/up, with its variable and standard input."""
    run_call = project.read_docker_calls()[-1]
    name, value = re.search(r" run --rm --no-deps -T --env (\w+)=(\w+) job$", run_call).groups()
    return engine.hosts["job"].run_command(
        *engine.build_command("job", **{name: value}), input=project.read_job_input(), text=False
    )


def request_mlflow(engine, path, body=None, host_header="127.0.0.1:5000", origin=None):
    """Send a browser's request to the published port; return the status code and the body."""
    (port,) = engine.config["services"]["mlflow"]["ports"]
    command = ["curl", "--silent", "--noproxy", "*", "--write-out", "\n%{http_code}"]
    command += ["--header", f"Host: {host_header}"]
    command += ["--header", f"Origin: {origin or f'http://{host_header}'}"]
    command += ["--json", json.dumps(body)] if body else []
    result = engine.hosts["router"].run_command(*command, f"http://mlflow:{port['target']}/{path}")
    response_body, _, status_code = result.stdout.rpartition("\n")
    return int(status_code), response_body


def test_study_with_data_and_plugins_matches_embedded_run(engine, job_result, reference_run):
    (summary_file,) = engine.directory.glob("runs/*/summary.json")
    assert json.loads(job_result.stdout)["best"]
    assert_same_run(summary_file.parent, reference_run)


def test_ray_rejects_wrong_token(engine):
    job_host, health_check = engine.hosts["job"], ["ray", "health-check", "--address", "head:6379"]
    job_host.run_command(*engine.build_command("job", health_check))
    command = engine.build_command("job", health_check, RAY_AUTH_TOKEN="0" * 64)
    assert "token" in job_host.run_command(*command, expected_exit_code=1).stderr.lower()


def test_secrets_are_absent_from_output_and_command_lines(project, engine, job_result):
    command_lines = [line for host in engine.hosts.values() for line in host.list_command_lines()]
    assert sum("/raylet/raylet " in line for line in command_lines) == 3
    logs = [log_file.read_text() for log_file in engine.directory.glob("*.log")]
    text = "\n".join(
        [job_result.stdout.decode(), job_result.stderr.decode(), *logs, *command_lines]
    )
    assert [secret in text for secret in project.read_secrets()] == [False, False]


@pytest.mark.parametrize(
    "host_header", ["localhost:8080", "127.0.0.1:15000", "[::1]:8080", "localhost"]
)
def test_mlflow_accepts_loopback_host_on_tunnel_port(engine, host_header):
    assert (
        request_mlflow(engine, SEARCH_EXPERIMENTS_PATH, {"max_results": 1}, host_header)[0] == 200
    )


@pytest.mark.parametrize(
    "host_header", ["rebind.example:5000", "localhost.example:5000", "127.0.0.1.example:5000"]
)
def test_mlflow_rejects_other_host_names(engine, host_header):
    status_code, response_body = request_mlflow(engine, "", host_header=host_header)
    assert status_code == 403
    assert "Invalid Host header" in response_body


def test_mlflow_rejects_cross_origin_post(engine):
    body, origin = {"max_results": 1}, "http://other.example"
    assert request_mlflow(engine, SEARCH_EXPERIMENTS_PATH, body, origin=origin)[0] == 403


def test_run_and_artifacts_persist_across_mlflow_restart(engine, job_result):
    url_pattern = r"MLflow: http://mlflow:5000/#/experiments/(\d+)"
    experiment_id = re.search(url_pattern, job_result.stderr.decode())[1]
    kill_process_tree(engine.processes["mlflow"])
    wait_until(lambda: not engine.is_healthy("mlflow", "mlflow"))
    engine.start_services(mlflow="mlflow")

    query = {"experiment_ids": [experiment_id], "filter": "tags.`catfit.kind` = 'fit'"}
    (run,) = json.loads(request_mlflow(engine, "ajax-api/2.0/mlflow/runs/search", query)[1])["runs"]
    assert run["info"]["status"] == "FINISHED"
    (summary_file,) = engine.directory.glob("runs/*/summary.json")
    artifact_path = f"get-artifact?path=summary.json&run_uuid={run['info']['run_id']}"
    assert request_mlflow(engine, artifact_path) == (200, summary_file.read_text())
