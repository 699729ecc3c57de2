import json
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.support import SMALL_STUDY, find_live_processes, launch_command, wait_for_exit


@pytest.fixture(scope="session")
def ray_fit(tmp_path_factory, proxy):
    """A small fit by the real command on two Ray workers, with its processes and sockets."""
    working_directory = tmp_path_factory.mktemp("ray_fit")
    study_file = working_directory / "small.toml"
    study_file.write_text(SMALL_STUDY)
    with pytest.MonkeyPatch.context() as patch:
        for name in (*proxy.without, "MLFLOW_MODEL_CATALOG_URI"):
            patch.delenv(name, raising=False)
        arguments = ("fit", study_file, "--out", "run", "--workers", 2, "--json")
        process = launch_command(*arguments, cwd=working_directory, **proxy.settings)
    sockets = set()
    while process.poll() is None:
        for member in find_live_processes(process):
            with suppress(psutil.Error):
                sockets.update(member.net_connections("inet"))
        time.sleep(0.3)
    leaked_processes = find_live_processes(process)
    return SimpleNamespace(
        working_directory=working_directory,
        study_file=study_file,
        run_directory=working_directory / "run",
        tracking_uri=f"sqlite:///{working_directory}/runs/mlflow.db",
        result=json.loads(wait_for_exit(process)[0]),
        sockets=sockets,
        process_count=len(process.seen),
        leaked_processes=leaked_processes,
    )
