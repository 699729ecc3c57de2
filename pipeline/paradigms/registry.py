"""The paradigms. A study that names no task gets the first that accepts its model."""

from collections.abc import Mapping

from catfit.config.study import Study
from catfit.errors import require_known
from catfit.paradigms.base import Paradigm
from catfit.paradigms.categorization import CategorizationParadigm
from catfit.paradigms.features import FeaturesParadigm
from catfit.paradigms.function import FunctionParadigm
from catfit.paradigms.kittur import KitturParadigm
from catfit.paradigms.ordered.classification import ClassificationParadigm
from catfit.paradigms.ordered.production import ProductionParadigm

PARADIGMS: dict[str, Paradigm] = {
    paradigm.name: paradigm
    for paradigm in (
        ProductionParadigm(),
        ClassificationParadigm(),
        CategorizationParadigm(),
        FeaturesParadigm(),
        KitturParadigm(),
        FunctionParadigm(),
    )
}


def get_paradigm(study: Study) -> Paradigm:
    """Return the paradigm of `study.task`, or raise an `InputError`."""
    require_known(study.task, PARADIGMS, "task")
    return PARADIGMS[study.task]


def describe_shared_design(studies: Mapping[str, Study]) -> list[str]:
    """Return sentences on the experiment that the `studies`, by model label, share."""
    first = next(iter(studies.values()))
    paradigm = get_paradigm(first)
    return paradigm.describe_design(first) + [
        f"{label}: {sentence}" if len(studies) > 1 else sentence
        for label, study in studies.items()
        for sentence in paradigm.describe_starting_state(study)
    ]
