"""The calls that produced the stored runs, and read access to a run directory."""

import json
import tarfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

import catfit

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@dataclass(frozen=True)
class Case:
    """A call of `catfit.<function_name>` on a study in the working directory."""

    function_name: str
    study: str
    arguments: dict = field(default_factory=dict)

    def run_command(self):
        return getattr(catfit, self.function_name)(self.study, **self.arguments)


MODELS = ["kfu-local", "no-learning"]

FINISHED_CASES = {
    "fit-statistics": Case("fit", "statistics.toml"),
    "fit-stated-targets": Case("fit", "stated_targets.toml"),
    "fit-likelihood-participants": Case("fit", "likelihood.toml"),
    "fit-likelihood-pooled": Case("fit", "classification.toml"),
    "fit-plugin": Case("fit", "plugin.toml"),
    "fit-function": Case("fit", "function.toml"),
    "fit-bounded-observer": Case("fit", "bounded.toml"),
    "intervals-statistics": Case("fit", "design.toml", {"uncertainty": True}),
    "intervals-likelihood": Case("fit", "sets.toml", {"uncertainty": True, "level": 0.8}),
    "compare-statistics": Case("compare", "design.toml", {"models": MODELS}),
    "compare-likelihood": Case("compare", "choices.toml", {"models": MODELS}),
    "recover": Case(
        "recover",
        "design.toml",
        {"models": MODELS, "data_sets": 3, "participants": 4, "true": {"v_c": (0.1, 1)}},
    ),
    "map": Case(
        "map_patterns",
        "design.toml",
        {"candidates": 64, "patterns": {"accurate": "accuracy_last_block > 0.5"}},
    ),
    "describe": Case("describe", "statistics.toml", {"out": "runs/described"}),
    "observe": Case("observe", "observe.toml", {"out": "runs/observed"}),
}

INTERRUPTED_CASES = {
    "interrupted-fit": Case("fit", "design.toml", {"seed": 1, "search": {"starts": 3}}),
    "interrupted-map": Case("map_patterns", "design.toml", {"seed": 1, "candidates": 520}),
}

CASES = FINISHED_CASES | INTERRUPTED_CASES


def extract_run(case_name, destination):
    """Extract a stored run into `destination`, under its original name, and return its path."""
    with tarfile.open(STORED_DIRECTORY / "archives" / f"{case_name}.tar.xz") as archive:
        archive.extractall(destination)
        return Path(destination, archive.getnames()[0])


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read_snapshot(name):
    return read_json(STORED_DIRECTORY / "snapshots" / f"{name}.json")


def read_tables(run_directory):
    """Return every Parquet table, nested runs included, by relative path without the suffix."""
    paths = {
        path.parent if path.name.startswith("part-") else path
        for path in run_directory.rglob("*.parquet")
    }
    return {
        path.relative_to(run_directory).with_suffix("").as_posix(): pq.read_table(path)
        for path in sorted(paths)
    }


def count_rows(table, column_names):
    """Return the multiset of the rows of `table`, restricted to `column_names`."""
    return Counter(map(repr, table.select(column_names).to_pylist()))


def list_files(directory, pattern):
    """Return the relative paths of the files that match the glob `pattern`."""
    return {path.relative_to(directory).as_posix() for path in directory.glob(pattern)}
