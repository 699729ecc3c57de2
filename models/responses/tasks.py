"""The built-in tasks for learners."""

from catfit.models.core.learner import Learner
from catfit.models.core.task import LearningTask
from catfit.models.responses.choice import ChoiceResponse
from catfit.models.responses.ordered import OrderedTask
from catfit.models.responses.production import ProductionResponse
from catfit.models.statistics import definitions
from catfit.models.statistics.accuracy import AccuracyAccumulator
from catfit.models.statistics.ordered import ClassificationAccumulator, ProductionAccumulator

_ACCURACY_CURVES = {"accuracy_by_block": ("block",)}
_ORDERED_CURVES = {**_ACCURACY_CURVES, "push_table": ("target", "previous_target")}

PRODUCTION = OrderedTask(
    name="production",
    statistics=definitions.PRODUCTION,
    controls=definitions.define_controls(definitions.PRODUCTION),
    curves={**_ORDERED_CURVES, "push_by_distance": ("distance",)},
    response=ProductionResponse(),
    create_accumulator=ProductionAccumulator,
    target_offset=0.5,
)

CLASSIFICATION = OrderedTask(
    name="classification",
    statistics=definitions.CLASSIFICATION,
    controls=definitions.define_controls(definitions.CLASSIFICATION),
    curves={**_ORDERED_CURVES, "accuracy_by_position": ("fifth",)},
    response=ChoiceResponse(margin=1),
    create_accumulator=ClassificationAccumulator,
    target_offset=0.0,
)

UNORDERED_CLASSIFICATION = LearningTask[Learner](
    name="unordered-classification",
    statistics=definitions.ACCURACY,
    curves=_ACCURACY_CURVES,
    response=ChoiceResponse(),
    create_accumulator=AccuracyAccumulator,
)
