"""Describe the public interface as JSON values. The snapshots hold the released descriptions."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import catfit
from tests.released.comparison import collect_key_paths, dump_json

EXECUTABLE = Path(sys.executable).with_name("catfit")


def describe_signature(function):
    """Return the order of the positional parameters, and each named parameter's default."""
    parameters = inspect.signature(function).parameters.values()
    named = [
        parameter
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return {
        "positional": [
            parameter.name for parameter in named if parameter.kind != parameter.KEYWORD_ONLY
        ],
        "defaults": {
            parameter.name: "required"
            if parameter.default is parameter.empty
            else repr(parameter.default)
            for parameter in named
        },
    }


def collect_field_paths(model_class):
    """Return the path of every field in the JSON form of a pydantic model, nested ones included."""
    schema = model_class.model_json_schema(mode="serialization")

    def iter_paths(node, path):
        if "$ref" in node:
            yield from iter_paths(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for name, field in node.get("properties", {}).items():
            yield f"{path}/{name}"
            yield from iter_paths(field, f"{path}/{name}")
        children = [node.get("items"), node.get("additionalProperties")]
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            children += node.get(keyword, [])
        children += node.get("patternProperties", {}).values()
        for child in children:
            if isinstance(child, dict):
                yield from iter_paths(child, path)

    return set(iter_paths(schema, ""))


def collect_options(command):
    """Return the options that `catfit COMMAND --help` lists."""
    output = subprocess.check_output([EXECUTABLE, command, "--help"], text=True)
    declarations = re.findall(r"^  (-\S+(?: \S+)*)", output, re.MULTILINE)
    return set(re.findall(r"--[a-z][a-z-]*", " ".join(declarations)))


def describe_models():
    """Return the key paths of `catfit models --json`, and each model's and task's settings."""
    listing = dump_json(catfit.list_models())

    def describe_parameters(parameters):
        return {
            parameter["name"]: {key: value for key, value in parameter.items() if key != "meaning"}
            for parameter in parameters
        }

    return {
        "keys": dict.fromkeys(sorted(collect_key_paths(listing)), True),
        "models": {
            model["name"]: describe_parameters(model["parameters"])
            | {option["name"]: option["choices"] for option in model["options"]}
            for model in listing["models"]
        },
        "tasks": {task: describe_parameters(values) for task, values in listing["tasks"].items()},
    }


def describe_study(arguments):
    """Return the JSON form of `load_study(**arguments)`, with only the data file's base name."""
    arguments = dict(arguments)
    study = dump_json(catfit.load_study(arguments.pop("study"), **arguments))
    if study["data"]:
        study["data"]["file"] = Path(study["data"]["file"]).name
    return study


def describe_simulation(task):
    """Return the key paths of a simulation's JSON, and the columns of its trial table."""
    result = catfit.simulate(
        "kfu-local", task=task, design={"blocks": 4, "repeats": 2}, replications=4, out="trials.csv"
    )
    header = Path("trials.csv").read_text(encoding="utf-8").splitlines()[0]
    return {
        "keys": sorted(collect_key_paths(dump_json(result))),
        "columns": header.replace('"', "").split(","),
    }
