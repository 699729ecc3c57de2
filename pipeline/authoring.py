"""The public API for plug-ins, re-exported from one module. See docs/models.md."""

from catfit.models.core.ordered_learner import HEAD_START, Feedback, Model
from catfit.models.core.parameters import Option, Parameter
from catfit.models.kernels.compilation import inlined
from catfit.models.kernels.lanes import (
    clip,
    decay,
    exp,
    floor,
    log,
    maximum,
    minimum,
    of,
    only,
    sqrt,
    where,
    zeros_like,
)
from catfit.models.learners.parameters import V_C
from catfit.models.learners.representation import AscentForm, FilterForm, Representation
from catfit.models.learners.rules import gradient_ascent, kalman_filter
from catfit.models.statistics.custom import TrialArrays
from catfit.plugins.contract import check_model

__all__ = [
    "HEAD_START",
    "V_C",
    "AscentForm",
    "Feedback",
    "FilterForm",
    "Model",
    "Option",
    "Parameter",
    "Representation",
    "TrialArrays",
    "check_model",
    "clip",
    "decay",
    "exp",
    "floor",
    "gradient_ascent",
    "inlined",
    "kalman_filter",
    "log",
    "maximum",
    "minimum",
    "of",
    "only",
    "sqrt",
    "where",
    "zeros_like",
]
