"""The names of the files and tables in a run directory. They are part of the stored format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

# In the working directory. It holds run directories and the embedded MLflow store.
RUNS_DIRECTORY = Path("runs")

MANIFEST = "run.json"
SUMMARY = "summary.json"
REPORT = "report.html"
FIGURES = "figures"
TABLES = "tables"

# Tables that are directories of parts, whose rows are keyed by `ROW_KEYS`.
SEARCH_TABLES = ("candidates", "finalists", "starts")
TRIAL_PREDICTIONS = "trial_predictions"
PARTITIONED_TABLES = (
    *SEARCH_TABLES,
    "draws",
    "profiles",
    "predictions",
    "acceptable",
    TRIAL_PREDICTIONS,
)
ROW_KEYS = ("fit_id", "start", "number")

# The single-file tables and nested runs of each command, or of each method of `fit`.
_OUTPUTS = {
    "fit statistics": """
        fits.parquet intervals.parquet runoff.parquet winner_accuracy_by_block.parquet
        winner_accuracy_by_position.parquet winner_push_by_distance.parquet
        winner_push_table.parquet winner_replications.parquet
    """,
    "fit likelihood": "contrasts.parquet fits.parquet intervals.parquet participants.parquet",
    "compare": "fits models.parquet statistics.parquet",
    "recover": "confusion.parquet estimates.parquet fits fits.parquet real",
    "map": "fits.parquet shares.parquet slices.parquet",
    "describe": """
        accuracy_by_block.parquet accuracy_by_position.parquet push_by_distance.parquet
        push_table.parquet statistics.parquet blocks.parquet contrasts.parquet groups.parquet
        groups_accuracy_by_position.parquet groups_blocks.parquet groups_push_by_distance.parquet
        groups_push_table.parquet participants.parquet trial_means.parquet
    """,
    "observe": "participants.parquet trials.parquet",
    "reproduce": """
        accuracy_by_block.parquet by_trial.parquet claims.parquet fit fits moves.parquet
        observer.parquet one_run.parquet push_by_distance.parquet push_table.parquet
        simulated_learners.parquet
    """,
}


def list_run_contents(command: str, settings: Mapping[str, Any]) -> list[str]:
    """Return the names that a run may write, other than its manifest. Any others are the user's."""
    outputs = _OUTPUTS.get(f"{command} {settings.get('method')}") or _OUTPUTS.get(command, "")
    return [SUMMARY, REPORT, FIGURES, TABLES, *PARTITIONED_TABLES, *outputs.split()]
