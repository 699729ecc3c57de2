"""Installation from a fresh clone of the committed source, into a clean environment."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from catfit import load_study
from tests.deploy.hosts import PROJECT_ROOT, run_command
from tests.deploy.image import PYTHON_VERSION
from tests.support import read_sorted_table

UV_VERSION = re.search(r"UV_VERSION := (\S+)", (PROJECT_ROOT / "Makefile").read_text())[1]
UV = PROJECT_ROOT / f".tools/uv-{UV_VERSION}/bin/uv"
FIT_ARGUMENTS = ["fit", "--model", "kfu-local", "--starts", "2", "--json"]
# Without CAP_DAC_OVERRIDE, file modes apply to root too.
DROP_DAC_OVERRIDE = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
# Variables that would expose the development environment or the calling `make` to a command.
EXCLUDED_VARIABLES = {"PYTHONPATH", "VIRTUAL_ENV", "PYTHON", "ARGS", "MAKEFLAGS", "MAKELEVEL"}
NOTEBOOK_CELLS = [
    "import catfit\nsettings = dict(model='kfu-local', search={'starts': 2})",
    "first = catfit.fit(**settings)",
    "second = catfit.fit(seed=1, **settings)\nassert second.best.loss != first.best.loss",
    # A Ray started by the user, with a private HOME that disables its metadata requests.
    """
import os, tempfile
ray_home = tempfile.mkdtemp(dir='/tmp')
open(f'{ray_home}/ray_bootstrap_config.yaml', 'w').write('{}')
os.environ.update(HOME=ray_home)
import ray
ray.init(num_cpus=2, include_dashboard=False, _temp_dir=ray_home)
try:
    assert catfit.fit(out='existing_ray', **settings).best == first.best
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
finally:
    ray.shutdown()
    import shutil; shutil.rmtree(ray_home, ignore_errors=True)
""",
]
NOTEBOOK_RUNNER = """
import json, sys, nbclient, nbformat.v4 as v4
cells = [v4.new_code_cell(source) for source in json.load(sys.stdin)]
nbclient.NotebookClient(v4.new_notebook(cells=cells), timeout=600).execute()
"""


def run_as_user(*command, environment=None, **options):
    inherited = {name: os.environ[name] for name in os.environ.keys() - EXCLUDED_VARIABLES}
    return run_command(*command, env=inherited | (environment or {}), timeout=1200, **options)


def get_python_version(python, **options):
    script = "import sysconfig; print(sysconfig.get_python_version())"
    return run_as_user(python, "-c", script, **options).stdout.strip()


def create_environment(*install_arguments):
    run_as_user(UV, "venv", "--python", sys.executable, "env")
    run_as_user(UV, "pip", "install", "--python", "env", *install_arguments)
    return Path("env").absolute()


@pytest.fixture
def clone():
    run_as_user("git", "clone", "--quiet", PROJECT_ROOT, "clone")
    return Path("clone").absolute()


@pytest.fixture
def unsupported_python():
    """The machine's default python3, or Debian 12's 3.11 if the default is supported.

    This is the interpreter itself: a pyenv shim would select the clone's .python-version.
    """
    script = "import sys; print(sys.executable)"
    default_python = run_as_user("python3", "-c", script, cwd="/").stdout.strip()
    is_supported = get_python_version(default_python) == PYTHON_VERSION
    return Path("/usr/bin/python3" if is_supported else default_python).resolve()


def test_make_fit_runs_default_search_when_python3_is_unsupported(clone, unsupported_python):
    Path("bin").mkdir()
    Path("bin/python3").symlink_to(unsupported_python)
    options = {"cwd": clone, "environment": {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}}
    assert get_python_version("python3", **options) != PYTHON_VERSION

    output = run_as_user("make", "fit", **options).stdout

    assert get_python_version(clone / ".venv/bin/python") == PYTHON_VERSION
    (report_file,) = clone.glob("runs/*/report.html")
    assert f"{report_file.parent.name}/report.html" in output
    search = load_study(None).search
    assert len(read_sorted_table(report_file.parent)) == search.starts * search.candidates
    assert json.loads(report_file.with_name("summary.json").read_text())["best"]["acceptable"]


def test_pip_install_on_unsupported_python_names_required_version(clone, unsupported_python):
    run_as_user(unsupported_python, "-m", "venv", "env")
    result = run_as_user(
        Path.cwd() / "env/bin/pip", "install", ".", cwd=clone, expected_exit_code=1
    )
    (error,) = [line for line in result.stderr.splitlines() if line.startswith("ERROR")]
    assert f"requires a different Python: {get_python_version(unsupported_python)}." in error
    assert f">={PYTHON_VERSION}" in error


def test_wheel_runs_from_read_only_environment(clone):
    run_as_user(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", clone)
    # With hard links, chmod would also change the files in uv's cache.
    prefix = create_environment("--link-mode", "copy", *Path("dist").glob("*.whl"))
    run_as_user("chmod", "-R", "a-w", prefix)
    run_as_user(*DROP_DAC_OVERRIDE, "touch", prefix / "new", expected_exit_code=1)
    cache_directory = Path("cache").absolute()
    result = run_as_user(
        *[*DROP_DAC_OVERRIDE, prefix / "bin/catfit", *FIT_ARGUMENTS],
        environment={"XDG_CACHE_HOME": str(cache_directory)},
    )
    assert json.loads(result.stdout)["best"]["loss"] < 100
    assert list(cache_directory.rglob("*.nbc"))
    assert not list(prefix.rglob("*.nbc"))


def test_git_url_installation_runs_in_notebook(clone):
    prefix = create_environment(f"catfit @ git+{clone.as_uri()}", "nbclient", "ipykernel")
    assert "mlga-distrib" in run_as_user(prefix / "bin/catfit", "models").stdout
    run_as_user(
        *[prefix / "bin/python", "-c", NOTEBOOK_RUNNER],
        input=json.dumps(NOTEBOOK_CELLS),
        environment={
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "none",
        },
    )
    assert Path("existing_ray/report.html").exists()
