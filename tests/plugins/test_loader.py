"""Loading plug-ins from files, sibling modules and installed packages."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import catfit
from catfit.plugins.loader import SourcePlugin
from tests.support import DELTA_RULE, run_command_json


@pytest.fixture
def site_directory(monkeypatch):
    """An installed package of two modules, which registers a valid and a broken model."""
    Path("site/lab").mkdir(parents=True)
    shutil.copy(DELTA_RULE, "site/lab/rule.py")
    Path("site/lab/__init__.py").write_text("from lab.rule import DeltaRule")
    Path("site/lab-1.dist-info").mkdir()
    Path("site/lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("site/lab-1.dist-info/entry_points.txt").write_text(
        "[catfit.models]\nlab-delta = lab:DeltaRule\nbroken = missing:Model\n"
    )
    monkeypatch.syspath_prepend(directory := Path("site").absolute())
    yield directory
    for module_name in ("lab", "lab.rule"):
        sys.modules.pop(module_name, None)


def test_registered_model_is_listed(site_directory):
    assert "lab-delta" in [model.name for model in catfit.list_models().models]


def test_broken_registered_model_is_logged(site_directory, caplog):
    catfit.list_models()
    assert "broken can't be loaded" in caplog.text


@pytest.mark.slow
def test_registered_model_simulates_like_its_file(site_directory):
    expected = catfit.simulate(f"{DELTA_RULE}:DeltaRule").statistics
    assert catfit.simulate("lab-delta").statistics == expected


def test_pickled_plugins_load_without_their_files(site_directory):
    references = ("lab:DeltaRule", f"{site_directory}/lab/rule.py:DeltaRule")
    content = pickle.dumps([SourcePlugin.read(reference) for reference in references])
    shutil.rmtree(site_directory)
    script = (
        "import pickle, sys\n"
        "print(*(plugin.load().name for plugin in pickle.load(sys.stdin.buffer)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=content)
    assert output.split() == [b"delta-rule"] * 2


def test_package_edited_after_import_is_rejected(site_directory):
    SourcePlugin.read("lab:DeltaRule").load()
    Path("site/lab/rule.py").write_text(DELTA_RULE.read_text().replace("0.05", "0.2"))
    with pytest.raises(catfit.InputError, match=r"lab has changed .* restart Python"):
        catfit.simulate("lab:DeltaRule")


@pytest.mark.slow
def test_edited_file_is_reloaded_in_same_process():
    path = Path(shutil.copy(DELTA_RULE, "rule.py"))
    original_slope = catfit.simulate("rule.py:DeltaRule").statistics["push_slope"]
    path.write_text(path.read_text().replace("= p.push", "= -p.push"))
    edited_slope = catfit.simulate("rule.py:DeltaRule").statistics["push_slope"]
    assert edited_slope == pytest.approx(-original_slope, rel=0.2)


@pytest.mark.slow
def test_compilation_cache_distinguishes_constant_read_from_file():
    source = DELTA_RULE.read_text().replace("p.variance\n", "p.variance * GAIN\n")
    Path("rule.py").write_text(f"{source}\nGAIN = float(open('gain').read())")

    def simulate_deviation(gain):
        Path("gain").write_text(str(gain))
        return run_command_json("simulate", "rule.py:DeltaRule")["statistics"]["sd_second_half"]

    assert 2 * simulate_deviation(1) == pytest.approx(simulate_deviation(4), rel=0.1)


@pytest.mark.parametrize(
    "statement",
    [
        "from constants import OFFSET",
        "import math, constants; OFFSET = constants.OFFSET",
        "from library.values import OFFSET",
        "import importlib; OFFSET = importlib.import_module('constants').OFFSET",
    ],
)
def test_edit_of_imported_sibling_changes_result_and_hash(statement):
    Path("lab/library").mkdir(parents=True)
    Path("lab/library/values.py").write_text("from constants import OFFSET")
    Path("lab/model.py").write_text(
        f"{statement}\ndef shift(p, rng, n):\n    return {{'x': p['centre'] + OFFSET}}"
    )
    study = {"model": "lab/model.py:shift", "ranges": {"centre": [-3, 3]}, "targets": {"x": 1}}
    hashes = set()
    for offset in (1, 2):
        Path("lab/constants.py").write_text(f"OFFSET = {offset}")
        assert catfit.simulate("lab/model.py:shift", {"centre": 0}).statistics == {"x": offset}
        hashes.add(catfit.load_study(study).plugins_sha256)
    assert len(hashes) == 2


def test_sibling_never_shadows_installed_module():
    Path("numpy.py").write_text("raise RuntimeError")
    Path("user.py").write_text(
        "import numpy\ndef root(p, rng, n):\n    return {'x': numpy.sqrt(4)}"
    )
    assert catfit.simulate("user.py:root", {"centre": 0}).statistics == {"x": 2}
