"""The manifest's commands in the image, with the KubeRay operator and Kubernetes simulated."""

import secrets
import sys

import pytest
import yaml

from tests.deploy.hosts import PROJECT_ROOT, create_network, run_command
from tests.support import assert_same_run, wait_until

MANIFEST_FILE = PROJECT_ROOT / "examples/cluster/kuberay.yaml"
RESOURCES = {
    document["kind"]: document for document in yaml.safe_load_all(MANIFEST_FILE.read_text())
}
(JOB_CONTAINER,) = RESOURCES["Job"]["spec"]["template"]["spec"]["containers"]
JOB_COMMAND = [*JOB_CONTAINER["command"], *JOB_CONTAINER["args"]]
UPLOAD_COMMAND = ["catfit-node", "upload"]
HEAD_SERVICE = f"{RESOURCES['RayCluster']['metadata']['name']}-head-svc"
# The values that Kubernetes would supply for `valueFrom`.
REFERENCED_VALUES = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "JOB_UID": "first-job"}


def build_pod_command(image, container, arguments, mounts=(), **overrides):
    environment = {
        variable["name"]: variable.get("value") or REFERENCED_VALUES[variable["name"]]
        for variable in container["env"]
    }
    return image.build_command(arguments, environment | overrides, mounts, 2**29)


def pack_study(*arguments):
    script = PROJECT_ROOT / "docker/pack_study.py"
    return run_command(sys.executable, script, *arguments, text=False).stdout


def start_ray_pod(image, host, group, operator_options, log_file):
    """Start a pod with the command line that KubeRay builds, and wait for its readiness probe."""
    (container,) = group["template"]["spec"]["containers"]
    options = " ".join(f"--{name}={value}" for name, value in group["rayStartParams"].items())
    script = f"ray start {operator_options} {options} --block --metrics-export-port=8080"
    command = build_pod_command(image, container, ["/bin/bash", "-lc", "--", script])
    process = host.start_process(*command, log_file=log_file)
    probe = f": </dev/tcp/{host.address}/{container['readinessProbe']['tcpSocket']['port']}"

    def is_ready():
        assert process.poll() is None, log_file.read_text()
        return host.is_command_successful("bash", "-c", probe)

    wait_until(is_ready, 240)
    return process


@pytest.fixture
def build_job_command(image, shared_directory):
    """A function that builds a command in the Job's container, with STUDY_SOURCE=upload."""
    target = JOB_CONTAINER["volumeMounts"][0]["mountPath"]
    mounts = [(image.create_volume(shared_directory / "runs", target), target, False)]
    return lambda arguments, **overrides: build_pod_command(
        image, JOB_CONTAINER, arguments, mounts, **{"STUDY_SOURCE": "upload"} | overrides
    )


@pytest.fixture
def upload_archive(build_job_command):
    """A function that simulates `kubectl exec -i` of the upload command, and returns its stderr."""

    def run_upload(archive, expected_exit_code=0, **overrides):
        command = build_job_command(UPLOAD_COMMAND, **overrides)
        options = {"input": archive, "text": False, "expected_exit_code": expected_exit_code}
        return run_command(*command, **options).stderr.decode()

    return run_upload


def test_uploaded_study_matches_embedded_run(
    image, shared_directory, build_job_command, upload_archive, study_file, reference_run
):
    cluster, job_log = RESOURCES["RayCluster"]["spec"], shared_directory / "job.log"
    upload_archive(pack_study("--model", "kfu-local"), JOB_UID="earlier-job")  # must be ignored
    with create_network(shared_directory, HEAD_SERVICE, "worker", "job") as hosts:
        job = hosts["job"].start_process(*build_job_command(JOB_COMMAND), log_file=job_log)
        groups = {
            HEAD_SERVICE: (cluster["headGroupSpec"], "--head --dashboard-host=0.0.0.0"),
            "worker": (*cluster["workerGroupSpecs"], f"--address={HEAD_SERVICE}:6379 --num-cpus=1"),
        }
        pods = [
            start_ray_pod(image, hosts[name], group, options, shared_directory / f"{name}.log")
            for name, (group, options) in groups.items()
        ]
        assert "Waiting for a study" in job_log.read_text()
        upload_archive(pack_study(study_file, "--seed", 1))
        assert job.wait(600) == 0, job_log.read_text()
    for pod in pods:
        pod.wait(60)
    assert_same_run(shared_directory / "runs/fit", reference_run)


def test_unedited_job_passes_only_manifest_arguments(image, shared_directory):
    for name in ("ray", "catfit"):
        (shared_directory / name).write_text('#!/bin/sh\necho "$@"')
        (shared_directory / name).chmod(0o755)
    mounts = [(shared_directory / name, f"/run/{name}", True) for name in ("ray", "catfit")]
    command = build_pod_command(
        image, JOB_CONTAINER, JOB_COMMAND, mounts, PATH="/run:/usr/local/bin:/usr/bin"
    )
    assert run_command(*command).stdout == f"fit --address {HEAD_SERVICE}:6379 --out runs/fit\n"


@pytest.mark.parametrize("byte_count", [0, 2048])
def test_truncated_upload_is_discarded(upload_archive, shared_directory, study_file, byte_count):
    message = upload_archive(pack_study(study_file)[:byte_count], expected_exit_code=2)
    assert "not a complete archive" in message
    assert list((shared_directory / "runs/.uploads").iterdir()) == []


def test_second_upload_to_same_job_is_rejected(upload_archive):
    upload_archive(pack_study())
    assert "already has a study" in upload_archive(pack_study(), expected_exit_code=2)


def test_upload_to_job_that_does_not_wait_is_rejected(upload_archive):
    message = upload_archive(pack_study(), expected_exit_code=2, STUDY_SOURCE="none")
    assert "set it to upload" in message
