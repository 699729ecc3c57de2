"""Models and statistics that are passed as Python objects."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import catfit
from catfit.config.reading import read_study
from catfit.errors import InputError
from catfit.models.registry import MODELS
from tests.support import DELTA_RULE, run_command_json

CELL = """
import dataclasses, enum, functools, typing
import numba
import numpy as np

OFFSET = 1
WEIGHTS = np.array([2.0, 0.0])
NAMES = {"first", "second", "third"}

class Sign(enum.Enum):
    POSITIVE = 1

class Pair(typing.NamedTuple):
    left: float = 4

@dataclasses.dataclass
class Settings:
    term: float = 8

    @property
    def total(self):
        return self.term + OFFSET

@functools.cache
def count_down(number):
    return 16 if number == 0 else count_down(number - 1)

@numba.njit
def get_compiled_term():
    return 32

def get_term(default=64, *, keyword=128):
    return default + keyword + sum(weight for weight in WEIGHTS)

def build_model(enclosed):
    def shifted(parameters, rng, replications, bound):
        terms = get_term() + count_down(2) + get_compiled_term() + Pair().left + len(NAMES)
        return {"value": Sign.POSITIVE.value * (enclosed + bound + terms + Settings().total)}
    return functools.partial(shifted, bound=256)

model = build_model(512)
"""
CELL_VALUE = 1026
STUDY = {
    "ranges": {"centre": [0, 4]},
    "targets": {"mean": 3},
    "search": {"starts": 1, "candidates": 120, "report_replications": 64},
}
NORMAL_CELL = """
OFFSET = 1
def normal(parameters, rng, replications):
    return {"mean": rng.normal(parameters["centre"] + OFFSET, 0.01, replications)}
"""


def run_cell(source, namespace=None, file_name="<cell>"):
    """Execute `source` as a notebook does: in `__main__`, and without a file."""
    namespace = {"__name__": "__main__"} if namespace is None else namespace
    exec(compile(source, file_name, "exec"), namespace)
    return namespace


def simulate_value(model):
    return catfit.simulate(model, replications=32).statistics["value"]


def get_reference(model):
    return read_study(model=model).model


def run_script(source, **environment):
    command = [sys.executable, "-c", source]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_function_runs_with_everything_that_it_refers_to():
    assert simulate_value(run_cell(CELL)["model"]) == CELL_VALUE


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OFFSET = 1", "OFFSET = 2"),
        ("[2.0, 0.0]", "[2.0, 1.0]"),
        ('"third"', '"third", "fourth"'),
        ("POSITIVE = 1", "POSITIVE = -1"),
        ("float = 4", "float = 5"),
        ("float = 8", "float = 9"),
        ("self.term + OFFSET", "self.term - OFFSET"),
        ("return 16", "return 17"),
        ("return 32", "return 33"),
        ("default=64", "default=65"),
        ("keyword=128", "keyword=129"),
        ("bound=256", "bound=257"),
        ("build_model(512)", "build_model(513)"),
    ],
)
def test_edit_changes_identity(old, new):
    original, edited = (run_cell(source)["model"] for source in (CELL, CELL.replace(old, new)))
    assert get_reference(edited) != get_reference(original)


def test_reassigned_global_is_visible_to_methods_of_existing_class():
    namespace = run_cell(CELL)
    simulate_value(namespace["model"])
    run_cell("OFFSET = 11", namespace)
    assert simulate_value(namespace["model"]) == CELL_VALUE + 10


def test_identity_ignores_location_comments_and_unused_globals():
    moved = run_cell(f"# A comment\nunused = 3\n{CELL}", file_name="<another cell>")
    assert get_reference(moved["model"]) == get_reference(run_cell(CELL)["model"])


def test_identity_ignores_earlier_calls():
    model = run_cell(CELL)["model"]
    expected = get_reference(model)
    model({}, None, 1)
    assert get_reference(model) == expected


def test_identity_ignores_global_generator_in_scipy_distribution():
    model = run_cell("from scipy.stats import norm\nmodel = lambda *_: norm.cdf(0)")["model"]
    expected = get_reference(model)
    np.random.random()
    assert get_reference(model) == expected


def test_parameter_declaration_changes_identity():
    source = DELTA_RULE.read_text()
    original, edited = run_cell(source), run_cell(source.replace("0.3, 0.001", "0.4, 0.001"))
    assert get_reference(edited["DeltaRule"]) != get_reference(original["DeltaRule"])


def test_reloaded_helper_module_is_used(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("cell_helpers.py").write_text("def get_value(): return 1")
    namespace = run_cell(
        "import cell_helpers\nmodel = lambda *_: {'value': cell_helpers.get_value()}"
    )
    first = simulate_value(namespace["model"])
    Path("cell_helpers.py").write_text("def get_value(): return 20")
    importlib.reload(sys.modules["cell_helpers"])
    assert (first, simulate_value(namespace["model"])) == (1, 20)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import threading; lock = threading.Lock(); model = lambda *_: lock", "cannot be sent"),
        ("def model(*_):\n    import local_helpers", "imports local_helpers in its body"),
        ("def model(*_):\n    return 1 / 0", "<cell>, line 2: ZeroDivisionError"),
        ("def model(parameters): pass", "model must take parameters, rng and replications"),
        ("model = 3", "a Model or a function, not int"),
    ],
)
def test_invalid_object_is_rejected(source, message):
    with pytest.raises(InputError, match=message):
        catfit.simulate(run_cell(source)["model"])


def test_built_in_object_is_its_name():
    assert get_reference(MODELS["exemplar"]) == "exemplar"


def test_variant_cannot_reuse_built_in_name():
    with pytest.raises(InputError, match="name of a built-in model"):
        get_reference(replace(MODELS["exemplar"], parameters=()))


def test_reference_from_another_process_raises_error_asking_for_the_object():
    with pytest.raises(InputError, match=r"normal was a Python object.*pass the object again"):
        catfit.simulate("<object 0123>/normal")


@pytest.mark.slow
def test_variant_of_built_in_model_gives_identical_statistics():
    variant = replace(MODELS["mlga-distrib"], name="variant")
    actual, expected = (catfit.simulate(m, replications=16) for m in (variant, "mlga-distrib"))
    assert actual.statistics == expected.statistics


@pytest.mark.slow
def test_redefined_cell_gets_new_run_and_unchanged_cell_reuses_it(in_process):
    sources = NORMAL_CELL, NORMAL_CELL.replace("OFFSET = 1", "OFFSET = 2"), NORMAL_CELL
    first, edited, repeated = (
        catfit.fit(STUDY, model=run_cell(source)["normal"], progress=False) for source in sources
    )
    centres = [result.best.parameters["centre"] for result in (first, edited)]
    assert centres == pytest.approx([2, 1], abs=0.05)
    assert repeated.run_id == first.run_id != edited.run_id


@pytest.mark.slow
def test_new_process_has_same_identity_and_compiled_code(tmp_path):
    def run_session(seed):
        return run_script(
            f"exec(compile({CELL + DELTA_RULE.read_text()!r}, '<cell {seed}>', 'exec'))\n"
            "import catfit\n"
            "for value in model, DeltaRule:\n"
            "    print('reference', catfit.simulate(value, replications=32).study.model)",
            PYTHONHASHSEED=seed,
            NUMBA_DEBUG_CACHE="1",
        ).splitlines()

    first, second = run_session("1"), run_session("2")
    references = [[line for line in lines if "reference" in line] for lines in (first, second)]
    assert len(references[0]) == 2
    assert references[0] == references[1]
    assert any("data loaded" in line and "simulate_packs" in line for line in second)
    assert not any("data saved" in line for line in second)


@pytest.mark.slow
def test_objects_run_on_ray_workers_and_report_opens(shared_tracking_uri):
    Path("library").mkdir()
    Path("library/helpers.py").write_text(
        "import numpy as np\ndef spread(trials): return np.nanstd(trials.response, axis=1)"
    )
    search = {"starts": 2, "candidates": 30, "finalist_replications": 64, "report_replications": 64}
    output = run_script(
        f"{DELTA_RULE.read_text()}\n"
        "import json, shutil, sys, catfit\n"
        "sys.path.append('library'); import helpers; shutil.rmtree('library')\n"
        f"study = {{'search': {search}, 'targets': {{'spread': 1.2}}}}\n"
        "study['statistics'] = {'spread': helpers.spread}\n"
        "result = catfit.compare(study, models=[DeltaRule], out='run', workers=2)\n"
        "print(json.dumps([model.model for model in result.models]))",
        MLFLOW_TRACKING_URI=shared_tracking_uri,
    )
    assert json.loads(output) == ["delta-rule"]
    report = run_command_json("report", "run/fits/delta-rule")
    assert report["best"]["statistics"]["spread"] == pytest.approx(1.2, abs=0.1)


def test_task_error_names_the_object_without_its_hash():
    def constant(parameters, rng, replications):
        return {}

    with pytest.raises(catfit.InputError, match=r"^constant can do function here"):
        catfit.load_study(model=constant, task="production")
