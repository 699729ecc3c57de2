"""Which MLflow databases are migrated."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import catfit
from tests.storage.support import (
    STORED_RUN,
    STORED_RUN_MLFLOW_RUN_COUNT,
    create_database,
    install_database,
)
from tests.support import search_mlflow_runs

MLFLOW_3_4_REVISION = "71994744cf8e"
EMBEDDED_PATH = Path("runs/mlflow.db")


@pytest.fixture(scope="module")
def outdated_database(tmp_path_factory):
    return create_database(tmp_path_factory.mktemp("outdated") / "mlflow.db", MLFLOW_3_4_REVISION)


@pytest.fixture
def external_path(outdated_database, monkeypatch):
    """An outdated database that `MLFLOW_TRACKING_URI` names."""
    path = Path("lab.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", install_database(outdated_database, path))
    return path


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def insert_experiment(name):
    """Add an experiment to the embedded database, as catfit would if `name` is "catfit"."""
    location = Path("runs/mlflow-artifacts").resolve().as_uri() if name == "catfit" else "/mlruns/1"
    statement = (
        "INSERT INTO experiments (name, artifact_location, lifecycle_stage) VALUES (?, ?, 'active')"
    )
    execute_sql(EMBEDDED_PATH, statement, name, location)


def test_sync_does_not_migrate_an_external_database(external_path, run_directory):
    original = external_path.read_bytes()
    with pytest.raises(catfit.CatfitError, match=f"{MLFLOW_3_4_REVISION}.*mlflow db upgrade URI`$"):
        catfit.sync(run_directory)
    assert external_path.read_bytes() == original


def test_ui_does_not_migrate_an_external_database(external_path):
    original = external_path.read_bytes()
    with pytest.raises(catfit.CatfitError, match="mlflow db upgrade"), catfit.ui():
        pass
    assert external_path.read_bytes() == original


def test_fit_warns_and_does_not_migrate_an_external_database(external_path, run_directory, caplog):
    original = external_path.read_bytes()
    assert catfit.fit(STORED_RUN.with_suffix(".toml"), out=run_directory).best
    assert "mlflow db upgrade" in caplog.text
    assert external_path.read_bytes() == original


def test_external_database_without_a_revision_is_not_migrated(external_path, run_directory):
    execute_sql(external_path, "DROP TABLE alembic_version")
    original = external_path.read_bytes()
    with pytest.raises(catfit.CatfitError, match="schema unversioned"):
        catfit.sync(run_directory)
    assert external_path.read_bytes() == original


@pytest.mark.slow
def test_absent_external_database_is_created(run_directory, monkeypatch):
    uri = f"sqlite:///{Path.cwd()}/new/lab.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    catfit.sync(run_directory)
    assert len(search_mlflow_runs(uri)[1]) == STORED_RUN_MLFLOW_RUN_COUNT


@pytest.mark.parametrize("experiment_names", [[], ["thesis"], ["thesis", "catfit"]])
def test_foreign_database_at_the_embedded_path_is_not_migrated(
    outdated_database, run_directory, experiment_names
):
    install_database(outdated_database, EMBEDDED_PATH)
    for name in experiment_names:
        insert_experiment(name)
    original = EMBEDDED_PATH.read_bytes()
    with pytest.raises(catfit.CatfitError, match="mlflow db upgrade"):
        catfit.sync(run_directory)
    assert EMBEDDED_PATH.read_bytes() == original


def test_embedded_database_is_backed_up_and_migrated(outdated_database, run_directory):
    uri = install_database(outdated_database, EMBEDDED_PATH)
    insert_experiment("catfit")
    original = dump_database(EMBEDDED_PATH)
    catfit.sync(run_directory)
    assert len(search_mlflow_runs(uri)[1]) == STORED_RUN_MLFLOW_RUN_COUNT
    assert dump_database(f"runs/mlflow.db.{MLFLOW_3_4_REVISION}.backup") == original


def test_embedded_database_of_a_newer_mlflow_is_not_modified(tracking_uri, run_directory):
    insert_experiment("catfit")
    execute_sql(EMBEDDED_PATH, "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    original = EMBEDDED_PATH.read_bytes()
    with pytest.raises(catfit.CatfitError, match="upgrade MLflow"):
        catfit.sync(run_directory)
    assert EMBEDDED_PATH.read_bytes() == original
