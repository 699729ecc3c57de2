"""Test hosts in network namespaces, connected to one another and to no external network."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import wait_until

PROJECT_ROOT = Path(__file__).resolve().parents[2]


def run_command(*command, expected_exit_code=0, timeout=300, text=True, **options):
    """Run `command`, assert its exit code and return the `CompletedProcess`."""
    command = [str(argument) for argument in command]
    result = subprocess.run(command, capture_output=True, text=text, timeout=timeout, **options)
    assert result.returncode == expected_exit_code, (
        f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    )
    return result


def kill_process_tree(process):
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for member in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error):
                member.kill()
    process.wait()


@contextmanager
def create_shared_directory():
    """Yield a directory that every user can read, with a path short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


class Host:
    """Network, UTS, PID and mount namespaces. `close` ends every process in them."""

    def __init__(self, name):
        self.name = name
        unshare_options = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        # Bash is PID 1: it reaps orphans, and exits when the test process closes its stdin.
        init_command = ["bash", "-c", f"hostname {name} && ip link set lo up && echo && cat; exit"]
        self._unshare_process = subprocess.Popen(
            ["unshare", *unshare_options, *init_command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._unshare_process.stdout.readline() == b"\n"
        (init_process,) = psutil.Process(self._unshare_process.pid).children()
        self.init_pid = init_process.pid
        self._nsenter_command = ["nsenter", f"--target={self.init_pid}", "-n", "-u", "-p", "-m"]

    def run_command(self, *command, cwd="/", **options):
        return run_command(*self._nsenter_command, f"--wdns={cwd}", *command, **options)

    def is_command_successful(self, *command):
        command = [*self._nsenter_command, *map(str, command)]
        return subprocess.run(command, capture_output=True, timeout=60).returncode == 0

    def start_process(self, *command, log_file, **options):
        command = [*self._nsenter_command, *map(str, command)]
        with log_file.open("a") as stream:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, **options
            )

    def list_command_lines(self):
        namespace, command_lines = Path(f"/proc/{self.init_pid}/ns/net").readlink(), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                process_namespace = Path(f"/proc/{process.pid}/ns/net").readlink()
                if process_namespace == namespace and process.name() != "nsenter":
                    command_lines.append(" ".join(process.cmdline()))
        return command_lines

    def count_received_ipv4_packets(self):
        names, values, *_ = Path(f"/proc/{self.init_pid}/net/snmp").read_text().splitlines()
        return int(values.split()[names.split().index("InReceives")])

    def close(self):
        self._unshare_process.communicate(timeout=60)


@contextmanager
def create_network(directory, *host_names):
    """Yield hosts by name. Their gateway is the host `router`, which has no default route."""
    router = Host("router")
    hosts, host_entries = {"router": router}, ["127.0.0.1 localhost"]
    try:
        router.run_command("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        for subnet, name in enumerate(host_names, 1):
            host = hosts[name] = Host(name)
            link, gateway, host.address = f"to{subnet}", f"10.77.{subnet}.1", f"10.77.{subnet}.2"
            run_command(
                *["ip", "link", "add", link, "netns", router.init_pid, "type", "veth"],
                *["peer", "name", "eth0", "netns", host.init_pid],
            )
            for peer, device, address in ((router, link, gateway), (host, "eth0", host.address)):
                peer.run_command("ip", "address", "add", f"{address}/24", "dev", device)
                peer.run_command("ip", "link", "set", device, "up")
            host.run_command("ip", "route", "add", "default", "via", gateway)
            host_entries.append(f"{host.address} {name}")
        hosts_file, resolver_file = directory / "hosts", directory / "resolv.conf"
        hosts_file.write_text("\n".join(host_entries) + "\n")
        hosts_file.chmod(0o644)
        resolver_file.write_text("nameserver 127.0.0.1\n")  # no listener: lookups fail immediately
        resolver_file.chmod(0o644)
        for host in hosts.values():
            host.run_command("mount", "--bind", hosts_file, "/etc/hosts")
            host.run_command("mount", "--bind", resolver_file, "/etc/resolv.conf")
            wait_until(lambda host=host: "NO-CARRIER" not in host.run_command("ip", "link").stdout)
        yield hosts
    finally:
        for host in hosts.values():
            host.close()


def can_create_namespaces():
    command = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "true"]
    return os.geteuid() == 0 and subprocess.run(command, capture_output=True).returncode == 0
