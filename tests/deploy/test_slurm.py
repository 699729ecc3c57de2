"""fit.sbatch on a real single-node Slurm cluster in separate namespaces."""

import json
import os
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from tests.deploy.hosts import PROJECT_ROOT, create_network
from tests.support import CATFIT, assert_same_run, run_command, wait_until

SLURM_CONFIG_TEMPLATE = """
ClusterName=tests
SlurmctldHost=node
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
NodeName=node CPUs=4
PartitionName=low Nodes=node Default=YES PriorityTier=1
PartitionName=high Nodes=node PriorityTier=2
"""
BATCH_SCRIPT = PROJECT_ROOT / "examples/cluster/fit.sbatch"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# The search must last long enough to be interrupted twice.
LONG_SEARCH_OPTIONS = ["--starts", "10", "--candidates", "1000"]
OFFSET_MODEL_SOURCE = """
from pathlib import Path

def simulate(parameters, rng, replications):
    offset_file = Path.home() / "offset.txt"
    offset = float(offset_file.read_text()) if offset_file.exists() else 0.0
    return {"mean": rng.normal(parameters["centre"] + offset, 0.01, replications)}
"""
OFFSET_STUDY = """
model = "offset_model.py:simulate"
ranges.centre = [0, 10]
targets.mean = { value = 8, tolerance = 0.1 }
search = { starts = 1, candidates = 128, finalist_replications = 64, report_replications = 64 }
"""


class SlurmCluster:
    """Slurm's daemons on `host`. `directory` is the jobs' HOME and working directory."""

    def __init__(self, host, router, directory):
        self.host, self.router, self.directory = host, router, directory
        (directory / "slurm.conf").write_text(SLURM_CONFIG_TEMPLATE.format(directory=directory))
        self.environment = {
            "PATH": f"{CATFIT.parent}:{SYSTEM_PATH}",
            "HOME": str(directory),
            "SLURM_CONF": str(directory / "slurm.conf"),
        }
        self.daemons = [
            host.start_process(name, "-D", log_file=directory / f"{name}.log", env=self.environment)
            for name in ("slurmctld", "slurmd")
        ]
        wait_until(lambda: self.run_command("sinfo", "-h", "-p", "low", "-o", "%T") == "idle", 60)

    def run_command(self, *command):
        result = self.host.run_command(*command, cwd=self.directory, env=self.environment)
        return result.stdout.strip()

    def submit_fit(self, *arguments):
        """Submit the batch script with two CPUs, and return the job ID."""
        options = ["--parsable", "--cpus-per-task=2", "--output=stdout", "--error=stderr"]
        return self.run_command("sbatch", *options, BATCH_SCRIPT, *arguments)

    def read_job_stderr(self):
        return (self.directory / "stderr").read_text()

    def wait_for_job(self, job_id, predicate):
        """Wait until `predicate(job_state)` is true, and fail if the job ends first."""

        def is_satisfied():
            state = self.run_command("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T")
            if predicate(state):
                return True
            assert state not in ("FAILED", "COMPLETED"), self.read_job_stderr()
            time.sleep(0.1)
            return False

        wait_until(is_satisfied, 480)

    def list_ray_processes(self):
        command_lines = self.host.list_command_lines()
        return [line for line in command_lines if "ray" in line.replace(str(PROJECT_ROOT), "")]


@pytest.fixture
def slurm(shared_directory):
    with create_network(shared_directory, "node") as hosts:
        cluster = SlurmCluster(hosts["node"], hosts["router"], shared_directory)
        yield cluster
    for daemon in cluster.daemons:
        daemon.wait(60)


def create_user_installation(home):
    """Reproduce the layout of `pip install --user` from this environment's packages.

    The scripts run the base interpreter, which finds the packages only through HOME.
    """
    user_base = home / ".local"
    user_site = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": user_base}))
    user_site.parent.mkdir(parents=True)
    user_site.symlink_to(sysconfig.get_path("purelib"))
    (user_base / "bin").mkdir()
    for name in ("catfit", "ray"):
        source = CATFIT.with_name(name).read_text().partition("\n")[2]
        (user_base / "bin" / name).write_text(f"#!{os.path.realpath(sys.executable)}\n{source}")
        (user_base / "bin" / name).chmod(0o755)
    return user_base / "bin"


def test_interrupted_job_resumes_and_stops_only_its_processes(slurm, tmp_path):
    run_directory = slurm.directory / "run"
    # `ray stop` would kill this process, because of its name.
    (slurm.directory / "raylet").symlink_to("/bin/sleep")
    unrelated_command = f"{slurm.directory}/raylet 3600"
    unrelated_process = slurm.host.start_process(
        *unrelated_command.split(), log_file=slurm.directory / "unrelated.log"
    )
    initial_directories = set(Path("/tmp").glob("catfit.*"))
    job_id = slurm.submit_fit(*LONG_SEARCH_OPTIONS, "--out", "run", "--json")

    def list_part_files():
        return set(run_directory.glob("candidates/*.parquet"))

    def restart_requeued_job():
        """Return the part files that were saved before the restart."""
        slurm.wait_for_job(job_id, lambda state: state == "PENDING")
        wait_until(lambda: slurm.list_ray_processes() == [unrelated_command], 30)
        assert not (run_directory / "summary.json").exists()
        part_files = list_part_files()
        time.sleep(3)  # Slurm rejects a launch in the second in which it revoked the previous one
        # By default, Slurm delays a requeued job by two minutes.
        slurm.run_command("scontrol", "update", f"JobId={job_id}", "StartTime=now")
        return part_files

    slurm.wait_for_job(job_id, lambda _: list_part_files())
    raylets = [line for line in slurm.list_ray_processes() if "/raylet/raylet " in line]
    assert sorted(",CPU,2" in line for line in raylets) == [False, True]  # the head has no CPUs
    slurm.run_command("sbatch", "-p", "high", "-c", 4, "-o", "/dev/null", "--wrap", "true")
    saved_parts = restart_requeued_job()

    slurm.wait_for_job(job_id, lambda _: list_part_files() > saved_parts)
    slurm.run_command("scancel", "--batch", "--signal=USR1", job_id)  # the time limit's signal
    saved_parts = restart_requeued_job()

    slurm.wait_for_job(job_id, lambda state: state == "COMPLETED")
    assert "Restarts=2" in slurm.run_command("scontrol", "show", "job", job_id)
    assert list_part_files() > saved_parts
    assert json.loads((slurm.directory / "stdout").read_text())["best"]
    wait_until(lambda: slurm.list_ray_processes() == [unrelated_command], 30)
    assert unrelated_process.poll() is None
    assert set(Path("/tmp").glob("catfit.*")) == initial_directories
    run_command("fit", *LONG_SEARCH_OPTIONS, "--out", tmp_path / "embedded")
    assert_same_run(run_directory, tmp_path / "embedded")


def test_user_installation_runs_model_with_real_home_and_no_external_traffic(slurm):
    slurm.environment["PATH"] = f"{create_user_installation(slurm.directory)}:{SYSTEM_PATH}"
    (slurm.directory / "offset.txt").write_text("5")
    (slurm.directory / "offset_model.py").write_text(OFFSET_MODEL_SOURCE)
    (slurm.directory / "study.toml").write_text(OFFSET_STUDY)

    job_id = slurm.submit_fit("study.toml", "--json")
    slurm.wait_for_job(job_id, lambda state: state == "COMPLETED")

    best = json.loads((slurm.directory / "stdout").read_text())["best"]
    assert best["parameters"]["centre"] == pytest.approx(8 - 5, abs=0.1)
    assert not (slurm.directory / "ray_bootstrap_config.yaml").exists()
    # The router is the node's gateway, so it would receive any request to a metadata endpoint.
    assert slurm.router.count_received_ipv4_packets() == 0
    slurm.host.is_command_successful("bash", "-c", ": </dev/tcp/10.77.1.1/1")  # the router itself
    assert slurm.router.count_received_ipv4_packets() > 0


def test_invalid_input_fails_job_with_exit_code_2(slurm):
    # Only `catfit` is linked into PATH, as by pipx.
    (slurm.directory / "bin").mkdir()
    (slurm.directory / "bin/catfit").symlink_to(CATFIT)
    slurm.environment["PATH"] = f"{slurm.directory}/bin:{SYSTEM_PATH}"
    job_id = slurm.submit_fit("missing.toml")
    slurm.wait_for_job(job_id, lambda state: state == "FAILED")
    assert "ExitCode=2:0" in slurm.run_command("scontrol", "show", "job", job_id)
    assert "missing.toml" in slurm.read_job_stderr()
    wait_until(lambda: not slurm.list_ray_processes(), 30)


def test_missing_catfit_is_reported(slurm):
    slurm.environment["PATH"] = SYSTEM_PATH
    slurm.wait_for_job(slurm.submit_fit(), lambda state: state == "FAILED")
    assert "catfit is not on PATH" in slurm.read_job_stderr()
