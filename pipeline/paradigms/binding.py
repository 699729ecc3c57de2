"""Find the model, paradigm and trials that a study names, and check that they are compatible."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from catfit.config.data import DataReport
from catfit.config.reading import attach_table
from catfit.config.study import Study
from catfit.errors import InputError
from catfit.paradigms.base import BoundModel, HumanStatistics, Paradigm
from catfit.paradigms.registry import PARADIGMS, get_paradigm
from catfit.plugins.model_code import ModelCode

if TYPE_CHECKING:
    from catfit.data.dataset import Dataset


@dataclass(frozen=True)
class BoundStudy:
    """A study with its paradigm, bound model and dataset.

    Attributes:
        study: The settings, with the model, task, design and data written out.
        describe_trials: Returns the statistics of any recorded trials, and computes them once.
    """

    study: Study
    paradigm: Paradigm
    model: BoundModel
    dataset: Dataset[Any] | None
    describe_trials: Callable[[], HumanStatistics | None]

    @property
    def participants(self) -> list[str]:
        """The sequences' labels; empty without data."""
        return self.dataset.participants if self.dataset else []

    @property
    def person_count(self) -> int:
        """The number of people, each of whom may have several sequences; 0 without data."""
        return self.dataset.report.participants if self.dataset else 0

    @property
    def data_report(self) -> DataReport | None:
        """The report on the table's loaded and dropped rows; None without data."""
        return self.dataset.report if self.dataset else None


def bind_study(study: Study, table: Any = None, with_bins: bool = False) -> BoundStudy:
    """Load the study's model and trials.

    Args:
        study: The user's settings.
        table: A path or an in-memory table, which replaces the study's data file.
        with_bins: See `Paradigm.load_dataset`.

    Raises:
        InputError: The model or the table is invalid, or incompatible with the task.
    """
    study, table = attach_table(study, table)
    code = ModelCode.read(_get_model_reference(study), study.statistics)
    unbound_model = code.load_model()
    paradigm = _select_paradigm(study, Path(code.reference).name, unbound_model)
    dataset = paradigm.load_dataset(study, table, with_bins) if study.data else None
    paradigm = PARADIGMS[dataset.task] if dataset else paradigm
    study = study.derive(
        model=code.reference,
        task=paradigm.name,
        plugins_sha256=code.compute_sha256(),
        **paradigm.resolve_settings(study, unbound_model, dataset),
    )
    model = paradigm.bind_model(code, study, dataset.trials if dataset else None)
    people = dataset.annotations.people.codes if dataset else None
    describe_trials = cache(partial(model.describe_trials, study.seed, people))
    return BoundStudy(study, paradigm, model, dataset, describe_trials)


def _get_model_reference(study: Study) -> str:
    if "model" in study.model_fields_set:
        return study.model
    implied = (paradigm.get_default_model(study) for paradigm in PARADIGMS.values())
    return next(filter(None, implied), study.model)


def _select_paradigm(study: Study, model_name: str, written_model: object) -> Paradigm:
    names = [name for name in PARADIGMS if PARADIGMS[name].accepts_model(written_model, study)]
    if not names:
        raise InputError(f"no task can run {model_name}")
    paradigm = get_paradigm(study) if "task" in study.model_fields_set else PARADIGMS[names[0]]
    if paradigm.name not in names:
        raise InputError(f"{model_name} can do {' or '.join(names)} here, not {paradigm.name}")
    for section in (section for other in PARADIGMS.values() for section in other.sections):
        if getattr(study, section) and section not in paradigm.sections:
            raise InputError(f"[{section}] has no effect with {model_name}; remove it")
    if study.data and study.design:
        raise InputError("the design comes from the data; remove [design]")
    return paradigm
