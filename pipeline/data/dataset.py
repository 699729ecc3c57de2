"""The result of loading a table: its trials, and a report of the dropped and scored rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from catfit.config.data import Data, DataReport
from catfit.data.annotations import Annotations
from catfit.data.hashing import hash_annotations
from catfit.data.rows import Rows
from catfit.models.core.trials import RecordedTrials, TrialSequences
from catfit.storage.tables.cells import Mask


@dataclass(frozen=True)
class Dataset[Trials: TrialSequences]:
    """Loaded trials.

    Attributes:
        participants: The label of each sequence: its participant, with any problem.
        settings: The study's `[data]` section, with the hash of the trials and their annotations.
    """

    trials: Trials
    participants: list[str]
    annotations: Annotations
    settings: Data
    report: DataReport
    task: str


def build_dataset[Trials: TrialSequences](
    rows: Rows,
    trials: Trials,
    participant_names: list[str],
    annotations: Annotations,
    task: str,
    sha256: str,
    masks: Mapping[str, Mask],
) -> Dataset[Trials]:
    """Bundle `trials` with their report, which counts the rows of `masks` under their keys."""
    masks = {
        "practice": rows.is_practice,
        "study-only": rows.is_study_only & ~rows.is_practice,
        "without feedback": rows.has_no_feedback,
        **masks,
    }
    if annotations.problems:
        rows.notes.append(
            f"The column {rows.get_column_name('problem')!r} divides the participants' trials into "
            f"{trials.participant_count:,} problems in all, and learning restarts in each."
        )
    report = DataReport(
        source=rows.source_name,
        rows=rows.total_row_count,
        dropped={reason: count for reason, count in rows.dropped_counts.items() if count},
        participants=len(annotations.people.names),
        scored=int(trials.valid.sum()),
        marked={name: int(mask.sum()) for name, mask in masks.items() if mask.any()},
        notes=rows.notes,
    )
    settings = rows.data.model_copy(update={"sha256": hash_annotations(sha256, annotations)})
    if annotations.extra is not None and isinstance(trials, RecordedTrials):
        trials = replace(trials, extra=annotations.extra)
    return Dataset(trials, participant_names, annotations, settings, report, task)
