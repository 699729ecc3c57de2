"""Output, errors and exit codes of the commands."""

import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import catfit
from catfit.cli.main import app
from tests.cli.support import invoke_command, invoke_command_json
from tests.support import run_command


@pytest.fixture(scope="module")
def simulation():
    return invoke_command_json(
        "simulate", "mlga-distrib", "--set", "constraint=pairwise", "--seed", 4
    )


def test_simulate_prints_result_of_python_api(simulation):
    result = catfit.simulate("mlga-distrib", {"constraint": "pairwise"}, seed=4)
    assert simulation == result.model_dump(mode="json")


def test_simulate_gives_known_accuracy_and_standard_error(simulation):
    assert simulation["statistics"]["accuracy_last_block"] == pytest.approx(0.868, abs=0.008)
    assert simulation["standard_errors"]["accuracy_last_block"] == pytest.approx(0.002, rel=0.3)


def test_simulate_reports_divergence_and_undefined_statistics(caplog):
    stdout = invoke_command("simulate", "mlga-distrib", "--set", "eps_psi=1e9", "--replications", 1)
    assert "1 of 1 replications diverged" in caplog.text
    assert "undefined" in stdout


def test_simulate_rejects_existing_output_file():
    Path("trials.csv").write_text("real data")
    with pytest.raises(catfit.InputError, match="--overwrite"):
        invoke_command("simulate", "kfu-local", "--out", "trials.csv")
    assert Path("trials.csv").read_text() == "real data"


def test_simulate_replaces_file_with_overwrite():
    Path("trials.csv").write_text("old")
    invoke_command(
        "simulate", "kfu-local", "--replications", 1, "--out", "trials.csv", "--overwrite"
    )
    assert len(pd.read_csv("trials.csv")) == 492


def test_models_lists_defaults_and_ranges():
    models = {model["name"]: model for model in invoke_command_json("models")["models"]}
    assert list(models)[:4] == ["mlga-distrib", "mlga-local", "kfu-distrib", "kfu-local"]
    expected = {"name": "eps_psi", "default": 0.0075, "low": 1e-4, "high": 1}
    assert models["mlga-distrib"]["parameters"][0].items() >= expected.items()


def test_models_prints_choices_of_options():
    assert "psd or pairwise" in invoke_command("models")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit --model mlga-distib", "did you mean 'mlga-distrib'"),
        ("fit --workers 0", "workers must be"),
        ("fit --address missing", "HOST:PORT"),
        ("fit missing.toml", "No such file"),
        ("simulate kfu-local --set v_c", "NAME=VALUE"),
        ("simulate kfu-local --set sigma0=0,5", "sigma0 must be a number, not '0,5'"),
        ("simulate kfu-local --set v_c=0,5", "v_c needs one value, or 4"),
        ("describe missing.csv", "No such file"),
        ("observe t.csv --features a,b --parent a=b --parent b=a", "cycle"),
        ("reproduce moser", "did you mean 'mozer'"),
        ("report missing", "holds no catfit run"),
        ("simulate kfu-local --replications 0", "replications: should be greater"),
        ("simulate kfu-local --task drawing", "unknown task: 'drawing'; choose from production"),
        ("simulate kfu-local --out trials.xls", "must end in .csv or .parquet"),
        ("ui", "holds no MLflow store; run catfit fit first"),
    ],
)
def test_invalid_input_raises_single_line_error_and_writes_nothing(arguments, message):
    result = CliRunner().invoke(app, arguments)
    assert isinstance(result.exception, catfit.InputError)
    assert message in str(result.exception)
    assert "\n" not in str(result.exception)
    assert result.output == ""
    assert list(Path().iterdir()) == []


def test_input_error_exits_with_2_and_one_line_on_stderr():
    expected_stderr = "Error: --set takes NAME=VALUE, not 'v_c'\n"
    assert run_command("simulate", "kfu-local", "--set", "v_c", code=2) == ("", expected_stderr)


@pytest.mark.slow
def test_unreachable_ray_address_exits_with_1():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved_socket.getsockname()[1]}"
        _, stderr = run_command("fit", "--address", address, code=1)
    assert f"cannot join Ray at {address}" in stderr


def test_command_line_imports_no_slow_loading_library():
    script = "import sys, catfit.cli.main; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in module_names
    assert not {"numpy", "numba", "ray", "optuna", "mlflow", "pydantic"} & set(module_names)
