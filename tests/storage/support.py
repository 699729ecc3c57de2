import shutil
from pathlib import Path

STORED_RUN = Path(__file__).parents[1] / "stored/format-1"
STORED_RUN_MLFLOW_RUN_COUNT = 7  # the parent, two starts and four finalists


def create_database(path, revision):
    """Create a SQLite database at `path` with MLflow's migrations up to `revision`."""
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config
    from mlflow.store.tracking.dbmodels.initial_models import Base
    from sqlalchemy import NullPool, create_engine

    uri = f"sqlite:///{path}"
    Base.metadata.create_all(create_engine(uri, poolclass=NullPool))
    command.upgrade(_get_alembic_config(uri), revision)
    return path


def install_database(source_path, path):
    """Copy a SQLite database to `path` and return its URI."""
    path.parent.mkdir(exist_ok=True)
    shutil.copyfile(source_path, path)
    return f"sqlite:///{path.resolve()}"
