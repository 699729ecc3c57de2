"""The figures of responses by target, stimulus and participant, which a stored run has."""

from typing import Any

from catfit.data.dataset import Dataset
from catfit.data.labels import get_natural_sort_key
from catfit.data.trial_table import TrialLabeler
from catfit.reporting.figures import FigureSpec
from catfit.reporting.trial_figures import build_trial_figures
from catfit.reporting.trial_means import TrialMeans, TrialSource, compute_trial_means
from catfit.storage.run_directory import RunDirectory

TRIAL_MEANS = "trial_means"
MAX_TRIAL_COUNT = 1_000_000  # the means take twice as long as the rest of a description


def compute_response_means(dataset: Dataset[Any]) -> TrialMeans:
    """Return the means that the response figures plot."""
    labeler = TrialLabeler(dataset)
    source = TrialSource(
        read_tables=labeler.iter_tables,
        categories=labeler.categories,
        conditions=dataset.settings.by or [],
        sort_key=get_natural_sort_key,
        is_logarithmic=dataset.settings.scale == "log",
    )
    return compute_trial_means(source)


def build_response_figures(directory: RunDirectory) -> list[FigureSpec]:
    """Return the figures of the run's table `TRIAL_MEANS`, or none if it lacks that table."""
    table = directory.read_table(TRIAL_MEANS)
    return build_trial_figures(TrialMeans.from_table(table)) if table.num_rows else []
