"""The base class of the production and classification paradigms."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from catfit.config.cell_names import strip_cell
from catfit.config.study import Design, Study
from catfit.errors import InputError
from catfit.models.core.ordered_learner import HEAD_START, Model
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.paradigms.base import BoundModel, Paradigm
from catfit.paradigms.ordered.model import BoundLearner
from catfit.plugins.model_code import ModelCode
from catfit.reporting.results import Summary

if TYPE_CHECKING:
    from catfit.data.dataset import Dataset
    from catfit.reporting.figures import FigureSpec

_DEFAULT_ASSUMED_PRACTICE = 2
NO_PUSH_CONDITION = "neither push nor its opposite is detected"
SHARED_PATTERNS = {"shrinking_sd": "sd_second_half < sd_first_half", "snap_back": "snap_back > 0"}


class PushDefinition(NamedTuple):
    """Push is shown where the slope `statistic` of the push table has this `sign`."""

    statistic: str
    sign: int

    def build_patterns(self) -> dict[str, str]:
        """Return the patterns of push, its absence and its opposite."""
        push, opposite = (">", "<") if self.sign > 0 else ("<", ">")
        return {
            "push": f"{self.statistic} {push} 0",
            "no_push": NO_PUSH_CONDITION,
            "opposite": f"{self.statistic} {opposite} 0",
            "push_centred": f"{self.statistic}_centred {push} 0",
            "opposite_centred": f"{self.statistic}_centred {opposite} 0",
        }

    def describe(self) -> str:
        """Return a sentence that says how to read the push table."""
        push, opposite = ("rise", "fall") if self.sign > 0 else ("fall", "rise")
        return f"A {push} with the previous target is push, and a {opposite} is its opposite."


class OrderedParadigm(Paradigm):
    """A subclass sets `model_type` and `push`."""

    model_type: type[BoundLearner]
    push: PushDefinition
    sections = ("design", "data", "statistics")
    default_targets = (
        "accuracy_first_block",
        "accuracy_last_block",
        "sd_first_half",
        "sd_second_half",
    )

    def __init__(self) -> None:
        task = self.model_type.task
        self.name, self.statistics, self.curves = task.name, task.all_statistics, task.curves

    def accepts_model(self, model: object, study: Study) -> bool:
        return isinstance(model, Model)

    def load_dataset(self, study: Study, table: Any, with_bins: bool) -> Dataset[Any]:
        from catfit.data.ordered import load_ordered_trials  # imports PyArrow

        assert study.data
        task = self.name if "task" in study.model_fields_set else None
        return load_ordered_trials(study.data, table, task, with_bins)

    def resolve_settings(
        self, study: Study, model: Model, dataset: Dataset[OrderedTrials] | None
    ) -> dict[str, Any]:
        if not dataset:
            design = study.design or Design()
            return {"design": design, "fixed": _expand_by_category(study, model, design.categories)}
        data, trials = dataset.settings, dataset.trials
        # Without practice it stays None for a model with a head start, which is fitted instead.
        if data.assumed_practice is None and trials.practice.any():
            data = data.derive(assumed_practice=0)
        elif data.assumed_practice is None and HEAD_START.name not in model.parameter_names:
            data = data.derive(assumed_practice=_DEFAULT_ASSUMED_PRACTICE)
        return {"data": data, "fixed": _expand_by_category(study, model, trials.category_count)}

    def bind_model(self, code: ModelCode, study: Study, trials: Any) -> BoundModel:
        names = *study.ranges, *study.fixed, *(study.vary or ())
        return self.model_type(
            code=code,
            trials=trials,
            block_design=study.design.build_block_design() if study.design else None,
            assumed_practice=study.data.assumed_practice if study.data else 0,
            named_parameters=frozenset(map(strip_cell, names)),
        )

    def select_parameter_names(self, model: BoundModel, names: Iterable[str]) -> set[str]:
        stems = {parameter.name for parameter in model.spec.parameters if parameter.may_differ}
        by_category = {name for name in names if name.rpartition("_")[0] in stems}
        return super().select_parameter_names(model, names) | by_category

    def describe_design(self, study: Study) -> list[str]:
        if not (design := study.design):
            return ["The model followed the participants' recorded trials."]
        return [
            f"The design has {design.categories} categories and {design.blocks} blocks, after "
            f"{design.practice} practice exemplars of each category."
        ]

    def describe_starting_state(self, study: Study) -> list[str]:
        if not study.data or (practice_count := study.data.assumed_practice) == 0:
            return []
        state = (
            f"{practice_count} labelled exemplars of each category come first"
            if practice_count
            else "prototypes begin a proportion, head_start, of the way to their true centres"
        )
        return [f"The starting state is an assumption: {state} (see data.assumed_practice)."]

    def build_figures(self, summaries: Mapping[str, Summary | None]) -> list[FigureSpec]:
        from catfit.paradigms.ordered.figures import build_sequence_figures

        return build_sequence_figures(summaries, self.push.describe())


def _expand_by_category(study: Study, model: Model, category_count: int) -> dict[str, Any]:
    """Return `fixed`, with a list or comma-separated numbers expanded to NAME_1 to NAME_N."""
    fixed = dict(study.fixed)
    for name in (parameter.name for parameter in model.parameters if parameter.may_differ):
        value = fixed.get(name)
        values = value.split(",") if isinstance(value, str) and "," in value else value
        indexed = [key for key in (*fixed, *study.ranges) if re.fullmatch(rf"{name}_\d+", key)]
        if indexed and (name in fixed or name in study.ranges):
            raise InputError(f"{name} and {indexed[0]} are both set; name each category's, or none")
        if isinstance(values, list | tuple | np.ndarray):
            if len(values) != category_count:
                raise InputError(f"{name} needs one value, or {category_count}: one per category")
            del fixed[name]
            fixed |= {f"{name}_{category}": item for category, item in enumerate(values, 1)}
    return fixed
