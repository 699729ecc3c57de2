"""Build the image with buildah, and run its containers with bubblewrap."""

import json
import os
import shutil
import ssl
from pathlib import Path

from tests.deploy.hosts import PROJECT_ROOT, run_command

PYTHON_VERSION = (PROJECT_ROOT / ".python-version").read_text().strip()
CONDA_PYTHON_PREFIX = Path(f"/opt/conda-python-{PYTHON_VERSION}")  # from .ci/deploy-packages
DEFAULT_SHARED_MEMORY_BYTES = 64 * 2**20  # Docker's default


class Image:
    """The root file system and the OCI configuration of a built image."""

    def __init__(self, root, config):
        self.root, self.config = Path(root), config
        self.environment = dict(entry.split("=", 1) for entry in config["Env"])
        self.user_id, self.group_id = map(int, config["User"].split(":"))

    def create_volume(self, directory, target):
        """Create `directory` with the owner of `target` in the image, like a named volume."""
        if not directory.exists():
            directory.mkdir()
            target_status = (self.root / target.lstrip("/")).stat()
            os.chown(directory, target_status.st_uid, target_status.st_gid)
        return directory

    def build_command(
        self,
        arguments,
        environment=None,
        mounts=(),
        shared_memory_bytes=DEFAULT_SHARED_MEMORY_BYTES,
    ):
        """Return the command that runs `arguments` in a container with a read-only root.

        Each element of `mounts` is `(source, target, is_read_only)`.
        """
        command = ["bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]
        command += ["--ro-bind", self.root, "/"]
        command += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
        command += ["--perms", "1777", "--size", shared_memory_bytes, "--tmpfs", "/dev/shm"]
        command += ["--perms", "1777", "--tmpfs", "/tmp"]
        for path in ("/etc/hosts", "/etc/resolv.conf"):
            command += ["--ro-bind", path, path]
        command += ["--tmpfs", "/run", "--perms", "755", "--dir", "/run/secrets"]
        for source, target, is_read_only in mounts:
            command += ["--ro-bind" if is_read_only else "--bind", source, target]
        command += ["--chdir", self.config["WorkingDir"], "--clearenv"]
        for name, value in (self.environment | (environment or {})).items():
            command += ["--setenv", name, value]
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "setpriv"]
        command += [f"--reuid={self.user_id}", f"--regid={self.group_id}", "--clear-groups"]
        return [*command, "--inh-caps=-all", "--no-new-privs", *arguments]


def create_base_file_system(root):
    """Substitute Debian 12 and conda-forge's Python for the base image, which needs a registry."""
    assert CONDA_PYTHON_PREFIX.is_dir(), (
        f"{CONDA_PYTHON_PREFIX} is missing: run .ci/deploy-packages"
    )
    options = ["--variant=minbase", "--include=ca-certificates"]
    run_command("debootstrap", *options, "bookworm", root, timeout=900)
    shutil.rmtree(root / "var/cache/apt")
    # A conda prefix is not relocatable, so it has the same path in the image.
    run_command("cp", "--archive", "--parents", CONDA_PYTHON_PREFIX, root)
    for name in ("python", "python3"):
        (root / "usr/local/bin" / name).symlink_to(CONDA_PYTHON_PREFIX / "bin/python3")


def build_image(directory):
    """Build docker/Dockerfile, with all of buildah's storage under `directory`."""

    def run_buildah(*arguments):
        storage = ["--root", directory / "images", "--runroot", directory / "state"]
        command = ["buildah", *storage, "--storage-driver", "vfs", *arguments]
        environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        return run_command(*command, env=environment, timeout=1800).stdout.strip()

    base_container = run_buildah("from", "scratch")
    create_base_file_system(Path(run_buildah("mount", base_container)))
    path_setting = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    run_buildah("config", "--env", path_setting, base_container)
    run_buildah("commit", "--rm", base_container, "localhost/base")

    options = ["--pull-never", "--build-arg", "BASE_IMAGE=localhost/base"]
    if certificate_file := ssl.get_default_verify_paths().cafile:
        options += ["--secret", f"id=certificates,src={certificate_file}"]
    options += ["--file", PROJECT_ROOT / "docker/Dockerfile", "--tag", "localhost/catfit"]
    run_buildah("build", *options, PROJECT_ROOT)
    metadata = json.loads(run_buildah("inspect", "--type", "image", "localhost/catfit"))
    root = Path(run_buildah("mount", run_buildah("from", "--pull-never", "localhost/catfit")))
    (root / "etc/hosts").touch()  # bubblewrap cannot create a mount point in a read-only root
    return Image(root, metadata["OCIv1"]["config"])
