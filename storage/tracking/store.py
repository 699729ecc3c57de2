"""The address of an MLflow tracking store, and the redaction of its credentials."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from catfit.storage.files import resolve_directory

DATABASE_NAME = "mlflow.db"
ARTIFACT_DIRECTORY_NAME = "mlflow-artifacts"
# By default MLflow sends telemetry and downloads a model catalogue.
MLFLOW_OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_SECRET_OPTION = r"(?i)([?&;][\w-]*(?:password|passwd|pwd|token|secret|odbc_connect)[\w-]*=)"
_URL_DELIMITER = r"[@/?#:\[\]]"


@dataclass(frozen=True)
class Store:
    """An MLflow tracking store.

    Attributes:
        uri: The tracking URI, which may contain credentials.
        directory: The directory of the embedded SQLite store; None for an external store.
    """

    uri: str
    directory: Path | None = None

    @classmethod
    def from_environment(cls, default_directory: str | os.PathLike[str]) -> Self:
        """Return the store at `MLFLOW_TRACKING_URI`, or the embedded one in `default_directory`."""
        if uri := os.environ.get("MLFLOW_TRACKING_URI"):
            return cls(uri)
        directory = resolve_directory(default_directory)
        return cls(build_sqlite_uri(directory / DATABASE_NAME), directory)

    @property
    def is_server(self) -> bool:
        """Whether the store is a tracking server rather than a database."""
        return self.uri.startswith(("http://", "https://"))

    @property
    def redacted_uri(self) -> str:
        """`uri` without its user information and with secret options masked."""
        uri, user_information = self._split_credentials()
        return uri.replace(f"://{user_information}@", "://", 1)

    def redact_credentials(self, text: str) -> str:
        """Return `text` without the credentials of `uri`.

        Credentials are located by URL syntax, not by value: masking a host or user name that equals
        the password would reveal the password.
        """
        text = text.replace(self.uri, self.redacted_uri)
        if user_information := self._split_credentials()[1]:
            text = text.replace(f"://{user_information}@", "://")
            text = re.sub(r"://[^/\s]*@", "://", text)  # as re-encoded by a library
        text = re.sub(_SECRET_OPTION + r"[^&\s]+", r"\1***", text)

        # A parser splits a password at an unescaped delimiter and reports the fragments as host,
        # port or path. Only those fragments are located by value.
        password = user_information.split(":", 1)[-1]
        if not re.search(_URL_DELIMITER, password):
            return text
        fragments = filter(None, re.split(_URL_DELIMITER, password))
        pattern = "|".join(map(re.escape, [password, *sorted(fragments, key=len, reverse=True)]))
        return self.redacted_uri.join(
            re.sub(rf"(?i)(?<!\w)(?:{pattern})(?!\w)", "***", segment)
            for segment in text.split(self.redacted_uri)
        )

    def _split_credentials(self) -> tuple[str, str]:
        """Return `uri` with secret options masked, and its `USER:PASSWORD` (empty if absent)."""
        uri = re.sub(_SECRET_OPTION + r"[^&]+", r"\1***", self.uri)
        match = re.match(r"(?!sqlite)[\w+]+://([^/:]*:.*|[^/]*)@", uri)
        return uri, match[1] if match else ""


def build_sqlite_uri(path: Path) -> str:
    """Return the SQLAlchemy URI of the SQLite database at the absolute `path`."""
    return f"sqlite:///{path}"


def build_runs_url(server_url: str, experiment_id: str) -> str:
    """Return the URL of an experiment's run list. Without `workflowType` it shows no runs."""
    fragment = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{server_url.rstrip('/')}/{fragment}"
