"""Run docker/up and the services of docker/compose.yaml without a Docker engine."""

import json
import os
import shutil
import time
from pathlib import Path

from tests.deploy.hosts import PROJECT_ROOT, kill_process_tree, run_command
from tests.deploy.image import DEFAULT_SHARED_MEMORY_BYTES
from tests.support import wait_until

# Records its arguments and the job's standard input, and prints output in the job's format.
MOCK_DOCKER_SCRIPT = """#!/bin/sh
echo "WORKER_CPUS=$WORKER_CPUS $*" >> "$0.calls"
case "$*" in
info*) echo 8 ;;
*" run "*)
    cat > "$0.stdin"
    echo '{}'
    echo "MLflow: http://mlflow:5000/#/experiments/1" >&2
    exit "${JOB_EXIT_CODE:-0}"
    ;;
esac
"""


class ComposeProject:
    """A copy of docker/ under `directory`, whose `up` calls a mock `docker`."""

    def __init__(self, directory):
        self.directory = directory
        ignore = shutil.ignore_patterns("secrets")
        shutil.copytree(PROJECT_ROOT / "docker", directory / "docker", ignore=ignore)
        (directory / "bin").mkdir()
        (directory / "bin/docker").write_text(MOCK_DOCKER_SCRIPT)
        (directory / "bin/docker").chmod(0o755)

    def run_up(self, *arguments, expected_exit_code=0, **environment):
        return run_command(
            self.directory / "docker/up",
            *arguments,
            expected_exit_code=expected_exit_code,
            env={"PATH": f"{self.directory}/bin:{os.environ['PATH']}"} | environment,
        )

    def read_docker_calls(self):
        calls_file = self.directory / "bin/docker.calls"
        return calls_file.read_text().splitlines() if calls_file.exists() else []

    def read_job_input(self):
        return (self.directory / "bin/docker.stdin").read_bytes()

    def read_secrets(self):
        return [file.read_text() for file in sorted(self.directory.glob("docker/secrets/*"))]

    def load_config(self):
        """Return compose.yaml as resolved by Compose."""
        command = ["docker-compose", "--file", self.directory / "docker/compose.yaml"]
        command += ["--profile", "job", "config", "--format", "json"]
        output = run_command(*command, env={"PATH": os.environ["PATH"]}).stdout
        return json.loads(output.replace("$$", "$"))


class ComposeEngine:
    """Runs each service on a `Host`, with its command, environment, secrets and volumes."""

    def __init__(self, config, image, hosts, directory):
        self.config, self.image, self.hosts, self.directory = config, image, hosts, directory
        self.processes = {}  # by host name

    def build_command(self, service_name, arguments=None, **environment):
        service = self.config["services"][service_name]
        secret_names = [secret["source"] for secret in service["secrets"]]
        mounts = [
            (self.config["secrets"][name]["file"], f"/run/secrets/{name}", True)
            for name in secret_names
        ]
        for volume in service.get("volumes", []):
            source = self.image.create_volume(self.directory / volume["source"], volume["target"])
            mounts.append((source, volume["target"], volume.get("read_only", False)))
        return self.image.build_command(
            arguments or [*service["entrypoint"], *(service.get("command") or [])],
            service["environment"] | environment,
            mounts,
            service.get("shm_size", DEFAULT_SHARED_MEMORY_BYTES),
        )

    def initialize_postgres(self):
        """Set up Debian's PostgreSQL from the official image's variables; return its command."""
        environment = self.config["services"]["postgres"]["environment"]
        bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin"))
        home = self.directory / "database"
        home.mkdir()
        shutil.chown(home, "nobody")
        secret = self.config["secrets"][Path(environment["POSTGRES_PASSWORD_FILE"]).name]
        password_file = shutil.copy(secret["file"], home)
        setpriv = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        initdb = [*setpriv, bin_directory / "initdb", "-D", home / "data", "--no-sync"]
        initdb += ["-U", environment["POSTGRES_USER"], "--pwfile", password_file]
        run_command(*initdb, "-A", "scram-sha-256", cwd=home)
        server = [*setpriv, bin_directory / "postgres"]
        statement = f"CREATE DATABASE {environment['POSTGRES_DB']}"
        run_command(*server, "--single", "-D", home / "data", "postgres", input=statement, cwd=home)
        with (home / "data/pg_hba.conf").open("a") as stream:
            stream.write("host all all all scram-sha-256\n")
        return [*server, "-D", home / "data", "-h", "*", "-k", home]

    def is_healthy(self, service_name, host_name):
        _, *command = self.config["services"][service_name]["healthcheck"]["test"]
        if service_name != "postgres":
            command = self.build_command(service_name, command)
        return self.hosts[host_name].is_command_successful(*command)

    def start_services(self, **service_by_host):
        """Start the services, and wait until all of their health checks pass."""
        for host_name, service_name in service_by_host.items():
            assert not self.is_healthy(service_name, host_name)
            if service_name == "postgres":
                command = self.initialize_postgres()
            else:
                command = self.build_command(service_name)
            self.processes[host_name] = self.hosts[host_name].start_process(
                *command, log_file=self.directory / f"{host_name}.log"
            )
        for host_name, service_name in service_by_host.items():
            self.wait_until_healthy(service_name, host_name)

    def wait_until_healthy(self, service_name, host_name):
        def is_ready():
            log_file = self.directory / f"{host_name}.log"
            assert self.processes[host_name].poll() is None, log_file.read_text()
            time.sleep(0.5)  # each health check starts a container
            return self.is_healthy(service_name, host_name)

        wait_until(is_ready, 240)

    def stop_services(self):
        for process in self.processes.values():
            kill_process_tree(process)
