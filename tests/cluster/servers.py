"""Real Ray, PostgreSQL, MLflow and S3 servers on loopback, started and stopped by the tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyarrow import fs

from tests.support import wait_until

PASSWORD = "hunter2-never-shown"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Service:
    """A server's process group, which can be stopped and restarted on the same port."""

    def __init__(self, command, port, **popen_options):
        self.command = [str(argument) for argument in command]
        self.port, self.popen_options = port, popen_options

    def start(self):
        self.process = subprocess.Popen(self.command, start_new_session=True, **self.popen_options)
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.command

    def stop(self, signal_number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal_number)
        self.process.wait()
        wait_until(lambda: not is_listening(self.port))


@contextmanager
def run_service(service, stop_signal=signal.SIGKILL):
    service.start()
    try:
        yield service
    finally:
        service.stop(stop_signal)


class RayCluster:
    """A Ray cluster whose head has no CPUs. `home` is its nodes' HOME and working directory."""

    def __init__(self, home):
        from ray.cluster_utils import Cluster

        self._home, self._cluster = home, Cluster()
        # Without this file in its HOME, the head requests cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        self.add_node(num_cpus=0, include_dashboard=False, temp_dir=home)
        self.address = self._cluster.address

    def add_node(self, num_cpus=1, environment=None, **options):
        with pytest.MonkeyPatch.context() as monkeypatch:
            for name, value in {"HOME": self._home, **(environment or {})}.items():
                monkeypatch.setenv(name, value)
            monkeypatch.chdir(self._home)
            return self._cluster.add_node(num_cpus=num_cpus, object_store_memory=10**8, **options)

    @property
    def worker_nodes(self):
        return list(self._cluster.worker_nodes)

    def kill_node(self, node):
        self._cluster.remove_node(node, allow_graceful=False)

    def shutdown(self):
        self._cluster.shutdown()


@contextmanager
def run_ray_cluster(monkeypatch, worker_node_count):
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # The head writes its address under RAY_TMPDIR, whose default all Ray instances share.
        monkeypatch.setenv("RAY_TMPDIR", home)
        Path(home, "ray").mkdir()
        cluster = RayCluster(home)
        try:
            for _ in range(worker_node_count):
                cluster.add_node()
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def run_postgres():
    """Yield the database's URI, which includes `PASSWORD`."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    bin_directory, port = Path(initdb).resolve().parent, find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory, "stdout": subprocess.DEVNULL}
        Path(directory, "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            options["user"] = "nobody"
            shutil.chown(directory, "nobody")
        init_command = [bin_directory / "initdb", "-D", "data", "-U", "mlflow", "--no-sync"]
        init_command += ["--pwfile", "password", "-A", "scram-sha-256"]
        subprocess.run(init_command, check=True, **options)
        host_arguments = ["-h", "127.0.0.1", "-p", str(port)]
        command = [bin_directory / "postgres", "-D", "data", *host_arguments, "-k", directory]
        with run_service(Service(command, port, **options), signal.SIGINT):
            probe_command = [bin_directory / "pg_isready", *host_arguments, "-q"]
            wait_until(lambda: subprocess.run(probe_command).returncode == 0)
            yield f"postgresql+psycopg2://mlflow:{PASSWORD}@127.0.0.1:{port}/postgres"


def build_mlflow_service(database_uri, artifact_directory):
    port = find_free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--backend-store-uri", database_uri]
    command += ["--artifacts-destination", artifact_directory]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return Service(
        command, port, env=environment, cwd=artifact_directory, stdout=subprocess.DEVNULL
    )


def configure_mlflow(monkeypatch, service):
    """Set the environment so that commands export to a new experiment on `service`."""
    uri = f"http://user:{PASSWORD}@127.0.0.1:{service.port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)
    return SimpleNamespace(uri=uri, service=service)


def build_s3_service():
    port = find_free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    return Service(command, port, stderr=subprocess.DEVNULL)


def create_bucket(monkeypatch, service):
    """Create a bucket on `service`, and set AWS_ENDPOINT_URL to that service."""
    endpoint, bucket_name = f"http://127.0.0.1:{service.port}", uuid.uuid4().hex
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    file_system = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    file_system.create_dir(bucket_name)

    def download_run(directory):
        destination = Path(directory).absolute()
        destination.mkdir()
        fs.copy_files(f"{bucket_name}/run", str(destination), source_filesystem=file_system)
        return destination

    return SimpleNamespace(address=f"s3://{bucket_name}/run", download_run=download_run)
