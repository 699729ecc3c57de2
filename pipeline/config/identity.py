"""The identity of a run, which names its default directory and decides whether it may resume."""

import hashlib
import json
from pathlib import Path
from typing import Any

from catfit.config.study import Study


def compute_identity(study: Study) -> dict[str, Any]:
    """Return the settings as JSON values, without directories: hashes identify files' contents."""
    settings = study.model_dump(mode="json", exclude={"data": {"file"}, "patterns": True})
    statistics = {name: Path(reference).name for name, reference in study.statistics.items()}
    return settings | {"model": study.label, "statistics": statistics}


def compute_digest(settings: Any) -> str:
    """Return the SHA-256 of JSON values, independent of the order of keys."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
