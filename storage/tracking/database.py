"""Prepare a tracking database before MLflow opens it, since MLflow migrates it in place.

This module imports MLflow: import it only after `MLFLOW_OFFLINE_ENVIRONMENT` is in the environment.
"""

import shutil
import sqlite3
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote

import mlflow.db
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow.store.db.db_types import DATABASE_ENGINES, SQLITE
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from mlflow.utils.uri import get_uri_scheme
from sqlalchemy import NullPool, create_engine, inspect, make_url

from catfit.errors import CatfitError
from catfit.storage.files import write_atomically
from catfit.storage.locking import PathLock
from catfit.storage.tracking.store import (
    ARTIFACT_DIRECTORY_NAME,
    DATABASE_NAME,
    Store,
    build_sqlite_uri,
)

_UNVERSIONED = "unversioned"
# An SQL condition that selects the experiments that catfit created in an embedded store.
_IS_CATFIT_EXPERIMENT = f"artifact_location LIKE 'file:%/{ARTIFACT_DIRECTORY_NAME}'"


def prepare_database(store: Store) -> None:
    """Create, upgrade or relocate an embedded store, or validate an external database's schema.

    Raises:
        CatfitError: The schema differs from the installed MLflow's and may not be migrated.
    """
    if store.directory:
        _prepare_embedded_database(store.directory / DATABASE_NAME)
    elif get_uri_scheme(store.uri) in DATABASE_ENGINES:
        _validate_revision(_read_revision(store.uri))


def _prepare_embedded_database(path: Path) -> None:
    if "?" in str(path) or unquote(str(path)) != str(path):
        raise CatfitError(
            "MLflow misreads ? and % in a path; use another directory or set MLFLOW_TRACKING_URI"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with PathLock(path.with_name(".mlflow.lock")).hold(blocking=True):
        if not path.exists():
            _write_current_database(path)
            return
        revision = _read_revision(build_sqlite_uri(path))
        if revision in _list_revisions()[1:] and _is_catfit_database(path):
            _write_current_database(path, _back_up_database(path, revision))
        else:
            _validate_revision(revision)
        if revision:
            _relocate_artifacts(path)


@cache
def _list_revisions() -> list[str]:
    """Return the installed MLflow's schema revisions, newest first."""
    scripts = ScriptDirectory(Path(mlflow.__file__).parent / "store/db_migrations")
    return [script.revision for script in scripts.walk_revisions()]


def _read_revision(uri: str) -> str | None:
    """Return the schema revision of the database at `uri`, or None if it has no MLflow schema."""
    url = make_url(uri)
    is_sqlite_path = url.get_backend_name() == SQLITE and "uri" not in url.query
    if is_sqlite_path and not Path(url.database or "").is_file():
        return None
    # An unreachable database fails here immediately; MLflow would retry for 100 s.
    with create_engine(url, poolclass=NullPool).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        return revision or (_UNVERSIONED if inspect(connection).has_table("experiments") else None)


def _validate_revision(revision: str | None) -> None:
    if revision in (None, _list_revisions()[0]):
        return
    advice = (
        "back it up and run `mlflow db upgrade URI`"
        if revision in (*_list_revisions(), _UNVERSIONED)
        else "upgrade MLflow"
    )
    raise CatfitError(
        f"the database has schema {revision}, but MLflow {version('mlflow')} requires "
        f"{_list_revisions()[0]}; it was not modified. Set MLFLOW_TRACKING_URI to its tracking "
        f"server or to another store, or {advice}"
    )


def _is_catfit_database(path: Path) -> bool:
    """Return whether the database has experiments in use and catfit created all of them."""
    query = (
        f"SELECT min(coalesce({_IS_CATFIT_EXPERIMENT}, 0)) FROM experiments "
        "WHERE experiment_id != 0 OR experiment_id IN (SELECT experiment_id FROM runs)"
    )
    with closing(sqlite3.connect(path)) as connection:
        return bool(connection.execute(query).fetchone()[0])


def _back_up_database(path: Path, revision: str) -> Path:
    backup_path = path.with_name(f"{path.name}.{revision}.backup")
    with (
        write_atomically(backup_path) as temporary_path,
        closing(sqlite3.connect(path)) as source,
        closing(sqlite3.connect(temporary_path)) as destination,
    ):
        source.backup(destination)
    return backup_path


def _write_current_database(path: Path, source_path: Path | None = None) -> None:
    """Write a database with the current schema and the contents of `source_path`, if any.

    Migrations are not transactional, so they run on a temporary file.
    """
    with write_atomically(path) as temporary_path:
        if source_path:
            shutil.copyfile(source_path, temporary_path)
        mlflow.db.upgrade.main([build_sqlite_uri(temporary_path)], standalone_mode=False)


def _relocate_artifacts(path: Path) -> None:
    """Update the absolute artifact URIs of a store that was moved; MLflow has no API for this."""
    root = path.with_name(ARTIFACT_DIRECTORY_NAME).as_uri()
    query = (
        f"SELECT experiment_id, artifact_location FROM experiments WHERE {_IS_CATFIT_EXPERIMENT}"
    )
    with closing(sqlite3.connect(path, timeout=20)) as connection, connection:
        for experiment_id, location in connection.execute(query).fetchall():
            if unquote(location) == unquote(root):
                continue
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (root, experiment_id),
            )
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                "WHERE experiment_id = ?",
                (root, experiment_id),
            )
            _artifact_repos_cache.clear()  # MLflow caches each run's artifact URI per process
