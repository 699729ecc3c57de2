"""Average a table of trials, with any predictions, in memory independent of its row count.

The columns are those of docs/predictions.md. Without the predictions, only people are averaged.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

MAX_ITEMS = 64  # distinct stimuli; more numbers are binned, and more labels get no figure
BIN_COUNT = 20
MAX_SEQUENCES = 24
_FRAME_NAMES = ("by_block", "by_sequence", "by_target", "by_stimulus")
_MEANS_SCHEMA = pa.schema(
    (name, pa.float64() if name in ("x", "value") else pa.string())
    for name in ("means", "group", "x", "item", "agent", "measure", "value")
)


@dataclass(frozen=True, kw_only=True)
class TrialSource:
    """A table of trials, and how to label it.

    Attributes:
        read_tables: Returns the table in parts. It is called twice.
        categories: The category labels, in order.
        conditions: The names of the condition columns.
        sort_key: Orders the labels of conditions and items.
        is_logarithmic: Whether stimuli and productions are on a log scale.
    """

    read_tables: Callable[[], Iterable[pa.Table]]
    categories: Sequence[str]
    conditions: Sequence[str]
    sort_key: Callable[[str], Any]
    is_logarithmic: bool = False


class TrialMeans(NamedTuple):
    """Means over the scored trials that have a prediction. A frame that does not apply is empty.

    A frame's columns have two levels: "people" or "model", then a measure. The measures are
    "accuracy"; the index of each category, for its proportion of the responses; or in production
    "mean" and "square", the first two moments of the response. Cells and sequences are sorted.

    Attributes:
        by_block: Accuracy, indexed by cell and block rank.
        by_sequence: Accuracy, indexed by sequence and block rank, for the first `MAX_SEQUENCES`.
        by_target: Responses, indexed by cell and category index. Choices have one cell, "".
        by_stimulus: Choices, indexed by cell and stimulus. A bin's is the mean of its stimuli.
        categories, conditions, is_logarithmic: As in `TrialSource`.
        items: The sorted stimuli, if they are labels.
        is_binned: Whether the stimuli were binned.
        has_more_sequences: Whether `by_sequence` omits any.
    """

    by_block: pd.DataFrame
    by_sequence: pd.DataFrame
    by_target: pd.DataFrame
    by_stimulus: pd.DataFrame
    categories: list[str]
    conditions: list[str]
    is_logarithmic: bool
    items: list[str]
    is_binned: bool
    has_more_sequences: bool

    def to_table(self) -> pa.Table:
        """Return a row for each mean. The schema's metadata holds the other attributes."""
        rows = [
            (
                name,
                group,
                *((None, key) if isinstance(key, str) else (key, None)),
                agent,
                str(measure),
                value,
            )
            for name in _FRAME_NAMES
            for (agent, measure), column in getattr(self, name).items()
            for (group, key), value in column.items()
        ]
        attributes = {
            name: value for name, value in self._asdict().items() if name not in _FRAME_NAMES
        }
        schema = _MEANS_SCHEMA.with_metadata({"attributes": json.dumps(attributes)})
        return pa.Table.from_pylist(
            [dict(zip(schema.names, row, strict=True)) for row in rows], schema
        )

    @staticmethod
    def from_table(table: pa.Table) -> TrialMeans:
        """Invert `to_table`."""
        columns: dict[str, Any] = {name: defaultdict(dict) for name in _FRAME_NAMES}
        for row in table.to_pylist():
            measure = int(row["measure"]) if row["measure"].isdigit() else row["measure"]
            key = row["x"] if row["item"] is None else row["item"]
            columns[row["means"]][row["agent"], measure][row["group"], key] = row["value"]
        frames = {name: pd.DataFrame(columns[name]) for name in _FRAME_NAMES}
        return TrialMeans(**frames, **json.loads(table.schema.metadata[b"attributes"]))


class _Sums:
    """Running sums by group. A row with a missing key is ignored, as is a missing value."""

    def __init__(self) -> None:
        self._totals: list[pd.DataFrame] = []

    def add_rows(self, values: pd.DataFrame, *keys: pd.Series) -> None:
        groups = values.groupby(list(keys))
        totals = [groups.sum(), groups.count()]
        if self._totals:
            totals = [a.add(b, fill_value=0) for a, b in zip(self._totals, totals, strict=True)]
        self._totals = totals

    def compute_means(self, sort_key: Callable[[str], Any]) -> pd.DataFrame:
        if not self._totals:
            return pd.DataFrame()
        means = (self._totals[0] / self._totals[1]).dropna(how="all")
        return means.reindex(sorted(means.index, key=lambda keys: (sort_key(keys[0]), keys[1])))


def compute_trial_means(source: TrialSource) -> TrialMeans:
    """Read the parts of `source`, one at a time, and return their means."""
    stimuli, bin_edges = _scan_stimuli(source)
    by_block, by_sequence, by_target, by_stimulus = (_Sums() for _ in range(4))
    sequences: list[str] = []
    for table in source.read_tables():
        is_production = pa.types.is_floating(table["response"].type)
        frame = table.filter(table["scored"]).to_pandas()
        if prediction_columns := list(
            _name_predictions(frame, source.categories, is_production).values()
        ):
            frame = frame.dropna(how="all", subset=prediction_columns)
        if frame.empty:
            continue
        accuracy = {("people", "accuracy"): frame["correct"].astype(float)}
        if prediction_columns:
            accuracy["model", "accuracy"] = frame["predicted_accuracy"]
        accuracies, cell = pd.DataFrame(accuracy), _label_rows(frame, source.conditions)
        by_block.add_rows(accuracies, cell, frame["block_rank"])

        sequence = frame["participant"]
        if "problem" in frame:
            sequence = sequence + " / " + frame["problem"]
        sequences = list(dict.fromkeys([*sequences, *sequence.unique()]))[: MAX_SEQUENCES + 1]
        sequence = sequence.where(sequence.isin(sequences[:MAX_SEQUENCES]))
        by_sequence.add_rows(accuracies, sequence, frame["block_rank"])

        # Stimuli and productions are comparable only within a stimulus set.
        if "set" in frame and "set" not in source.conditions:
            cell = _label_rows(frame, [*source.conditions, "set"])
        responses = _build_responses(frame, source.categories, is_production)
        target = frame["target"].map({label: i for i, label in enumerate(source.categories)})
        by_target.add_rows(responses, cell if is_production else _label_rows(frame, []), target)
        if bin_edges is not None and not is_production:
            responses["stimulus", "mean"] = stimulus = frame["stimulus"]
            bins = pd.Series(np.searchsorted(bin_edges, stimulus), frame.index)
            by_stimulus.add_rows(responses, cell, bins)
        elif stimuli and not is_production:
            by_stimulus.add_rows(responses, cell, frame["stimulus"])

    stimulus_means = by_stimulus.compute_means(source.sort_key)
    if bin_edges is not None and not stimulus_means.empty:
        index = [stimulus_means.index.get_level_values(0), stimulus_means.pop(("stimulus", "mean"))]
        stimulus_means.index = pd.MultiIndex.from_arrays(index, names=["cell", "stimulus"])
    return TrialMeans(
        by_block=by_block.compute_means(source.sort_key),
        by_sequence=by_sequence.compute_means(source.sort_key),
        by_target=by_target.compute_means(source.sort_key),
        by_stimulus=stimulus_means,
        categories=list(source.categories),
        conditions=list(source.conditions),
        is_logarithmic=source.is_logarithmic,
        items=sorted((item for item in stimuli if isinstance(item, str)), key=source.sort_key),
        is_binned=bin_edges is not None,
        has_more_sequences=len(sequences) > MAX_SEQUENCES,
    )


def _scan_stimuli(source: TrialSource) -> tuple[list[Any], Any]:
    """Return the stimuli unless there are over `MAX_ITEMS`, and the inner edges of any bins."""
    items: list[Any] = []
    for table in source.read_tables():
        values = table["stimulus"].filter(table["scored"]).drop_null().unique().to_pylist()
        items = sorted({*items, *values})
        items[MAX_ITEMS:-1] = []  # keeps the extremes, and one item more than the limit
    if len(items) <= MAX_ITEMS or isinstance(items[0], str):
        return items if len(items) <= MAX_ITEMS else [], None
    space = np.geomspace if source.is_logarithmic else np.linspace
    return [], space(items[0], items[-1], BIN_COUNT + 1)[1:-1]


def _name_predictions(
    frame: pd.DataFrame, categories: Sequence[str], is_production: bool
) -> dict[Any, str]:
    """Return the columns of the predicted distribution by measure, or none without a model."""
    if "log_probability" not in frame:
        return {}
    if is_production:
        return {"mean": "predicted_mean"}
    return {index: f"probability_{label}" for index, label in enumerate(categories)}


def _build_responses(
    frame: pd.DataFrame, categories: Sequence[str], is_production: bool
) -> pd.DataFrame:
    response, names = frame["response"], _name_predictions(frame, categories, is_production)
    model = {measure: frame[name].fillna(0) for measure, name in names.items()}
    people: dict[Any, pd.Series] = (
        {"mean": response, "square": response**2} if is_production else {}
    )
    if not is_production:
        people = {i: (response == label).astype(float) for i, label in enumerate(categories)}
    elif model:
        model["square"] = model["mean"] ** 2 + frame["predicted_sd"] ** 2
    agents = {"people": people, "model": model}
    return pd.DataFrame({(a, m): column for a in agents for m, column in agents[a].items()})


def _label_rows(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return each row's levels, as in `type=1, half=first`."""
    labels = pd.Series("", frame.index, name="cell")
    for index, name in enumerate(columns):
        labels = labels + f"{', ' if index else ''}{name}=" + frame[name].astype(str)
    return labels.rename("cell")
