"""The manual's links resolve, and its examples run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import catfit
from catfit.cli.main import app
from catfit.execution.cluster import connect
from catfit.models.registry import TASKS
from tests.support import CATFIT, DELTA_RULE, REPOSITORY_ROOT

PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
SEARCH_OPTIONS = ["--starts", "1", "--candidates", "48"]
BUDGET_OPTIONS = {
    "fit": SEARCH_OPTIONS,
    "compare": SEARCH_OPTIONS,
    "recover": [*SEARCH_OPTIONS, "--data-sets", "2"],
    "map": ["--candidates", "100"],
}


def read_code_blocks(page_name, language):
    text = (REPOSITORY_ROOT / f"docs/{page_name}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_example_study_loads():
    (text,) = read_code_blocks("study", "toml")
    assert catfit.load_study(tomllib.loads(text)).fixed["v_c"] == 0.1


def test_every_statistic_and_curve_is_documented():
    text = (REPOSITORY_ROOT / "docs/science.md").read_text()
    names = [name for task in TASKS.values() for name in (*task.statistics, *task.curves)]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.fixture
def example_inputs(monkeypatch):
    """Write the files that the manual's examples read."""
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
    catfit.simulate(design={"blocks": 5, "repeats": 3}, replications=3, out="trials.csv")
    pd.read_csv("trials.csv").to_excel("trials.xlsx", index=False)
    Path("study.toml").write_text('model = "kfu-local"\ndata.file = "trials.csv"')
    values = np.random.default_rng(0).integers(2, size=(400, 3))
    table = pd.DataFrame(values, columns=["f1", "f2", "f3"])
    labels = {"participant": table.index // 100, "type": table.index // 200}
    table.assign(**labels, target=table.f1, response=table.f1).to_csv("features.csv", index=False)
    Path("my_model.py").write_text(DELTA_RULE.read_text() + "MyModel = DeltaRule")
    monkeypatch.syspath_prepend(Path.cwd())


@pytest.mark.slow
@pytest.mark.usefixtures("example_inputs")
@pytest.mark.parametrize("page_name", ["commands", "analyses", "results", "models"])
def test_examples_run_on_a_small_budget(page_name):
    lines = "".join(read_code_blocks(page_name, "sh")).splitlines()
    programs = read_code_blocks(page_name, "python")
    assert lines or programs
    with connect():
        # tests/data/test_examples.py covers the studies of published data.
        for line in (line for line in lines if "examples/data/" not in line):
            _, command, *arguments = shlex.split(line, comments=True)
            arguments += BUDGET_OPTIONS.get(command, [])
            result = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
            assert result.exit_code == 0, line
        for program in programs:
            exec(program, namespace := {})
            if "test_my_model" in namespace:
                namespace["test_my_model"]()


def test_tutorial_model_is_under_40_lines():
    assert len(DELTA_RULE.read_text().splitlines()) < 40


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    """Run the tutorial's commands in a shell, and return its working directory."""
    directory = tmp_path_factory.mktemp("tutorial")
    shutil.copy(DELTA_RULE, directory)
    process = subprocess.run(
        ["bash", "-ec", "".join(read_code_blocks("tutorial", "sh"))],
        cwd=directory,
        env=os.environ | {"PATH": f"{CATFIT.parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return directory


def read_summary(run_directory):
    return json.loads((run_directory / "summary.json").read_text())


@pytest.mark.slow
def test_tutorial_has_individual_fits(tutorial_directory):
    assert len(read_summary(tutorial_directory / "each")["fits"]) == 6


@pytest.mark.slow
def test_tutorial_model_outperforms_the_no_learning_baseline(tutorial_directory):
    summary = read_summary(tutorial_directory / "each")
    assert summary["best"]["statistics"]["log_likelihood"] > summary["baseline"]["log_likelihood"]


@pytest.mark.slow
def test_tutorial_targets_are_measured_from_the_table(tutorial_directory):
    summary = read_summary(tutorial_directory / "group")
    target = summary["study"]["targets"]["sd_first_half"]
    assert target["value"] == summary["human"]["statistics"]["sd_first_half"]
    assert target["tolerance"] == summary["human"]["standard_errors"]["sd_first_half"]


@pytest.mark.slow
def test_tutorial_exports_figures_and_tables(tutorial_directory):
    run_directory = tutorial_directory / "each"
    assert (run_directory / "figures/learning_curve.pdf").read_bytes().startswith(b"%PDF")
    assert len(pd.read_csv(run_directory / "tables/participants.csv")) == 6
