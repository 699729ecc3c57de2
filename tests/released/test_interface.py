"""The public names, signatures, fields, options and resolved studies match their snapshots."""

import inspect
from importlib import import_module

import pytest

import catfit
from tests.released import interface
from tests.released.cases import read_snapshot
from tests.released.comparison import find_differences

NAMES = read_snapshot("names")
SIGNATURES = read_snapshot("signatures")
FIELDS = read_snapshot("fields")
OPTIONS = read_snapshot("options")
STUDIES = read_snapshot("studies")
SIMULATIONS = read_snapshot("simulations")
STUDY_KEYWORDS = ("task", "method", "seed", "fixed", "ranges", "search", "likelihood")


def get_public_object(qualified_name):
    module_name, _, name = qualified_name.rpartition(".")
    return getattr(import_module(module_name), name)


@pytest.mark.parametrize("module_name", NAMES)
def test_module_exports_the_released_names(module_name):
    module = import_module(module_name)
    assert set(NAMES[module_name]) - set(module.__all__) == set()
    assert [name for name in NAMES[module_name] if not hasattr(module, name)] == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_accepts_the_released_calls(name):
    expected, actual = SIGNATURES[name], interface.describe_signature(get_public_object(name))
    assert actual["positional"][: len(expected["positional"])] == expected["positional"]
    assert find_differences(expected["defaults"], actual["defaults"]) == []
    added = actual["defaults"].keys() - expected["defaults"].keys()
    assert [parameter for parameter in added if actual["defaults"][parameter] == "required"] == []


@pytest.mark.parametrize("name", ["fit", "compare", "recover", "map_patterns", "load_study"])
def test_function_accepts_study_keys_as_keywords(name):
    signature = inspect.signature(getattr(catfit, name))
    assert signature.bind(**dict.fromkeys(STUDY_KEYWORDS)).kwargs.keys() == set(STUDY_KEYWORDS)


def test_input_error_is_a_catfit_error():
    assert issubclass(catfit.InputError, catfit.CatfitError)


@pytest.mark.parametrize("name", FIELDS)
def test_class_has_the_released_fields(name):
    assert set(FIELDS[name]) - interface.collect_field_paths(getattr(catfit, name)) == set()


@pytest.mark.parametrize("command", OPTIONS)
def test_command_has_the_released_options(command):
    assert set(OPTIONS[command]) - interface.collect_options(command) == set()


def test_models_have_the_released_parameters_and_options():
    assert find_differences(read_snapshot("models"), interface.describe_models()) == []


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("name", STUDIES)
def test_study_resolves_to_the_released_settings_and_data_sha256(name):
    actual = interface.describe_study(STUDIES[name]["arguments"])
    assert find_differences(STUDIES[name]["resolved"], actual, relative_tolerance=1e-9) == []


@pytest.mark.parametrize("task", SIMULATIONS)
def test_simulation_has_the_released_keys_and_columns(task):
    actual = interface.describe_simulation(task)
    assert set(SIMULATIONS[task]["keys"]) - set(actual["keys"]) == set()
    assert set(SIMULATIONS[task]["columns"]) - set(actual["columns"]) == set()
