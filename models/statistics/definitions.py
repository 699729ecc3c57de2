"""The properties of the built-in statistics. docs/science.md has their formulas."""

import math
from collections.abc import Mapping
from dataclasses import replace

from catfit.models.core.statistic import Statistic

PROPORTION, NON_NEGATIVE, SIGNED_UNIT = (0.0, 1.0), (0.0, math.inf), (-1.0, 1.0)

# Stable individual biases inflate some statistics. These controls separate bias from learning.
CONTROLS = {
    "centred": "centred within replication and target",
    "shuffled": "with each replication's trials shuffled",
}
_ALL_CONTROLS = tuple(CONTROLS)

ACCURACY = {
    "accuracy_first_block": Statistic("proportion correct in the first block", PROPORTION),
    "accuracy_last_block": Statistic(
        "proportion correct in each participant's last block", PROPORTION
    ),
}
_SD_STATISTICS = {
    f"sd_{half}_half": Statistic(
        f"SD of the deviations in the {half} half", NON_NEGATIVE, controls=_ALL_CONTROLS
    )
    for half in ("first", "second")
}
_REPEAT_STATISTICS = {
    "deviation_after_error": Statistic(
        "mean absolute deviation on a repeated target after an error", NON_NEGATIVE
    ),
    "deviation_after_correct": Statistic("the same after a correct response", NON_NEGATIVE),
    "snap_back": Statistic(
        "after correct minus after error; positive when an error improves the next trial"
    ),
    "prototype_pull": Statistic(
        "the target prototype's move toward a correct exemplar", is_observable=False
    ),
    "neighbour_push": Statistic(
        "its neighbours' mean move away from that exemplar", is_observable=False
    ),
}
PRODUCTION = {
    **ACCURACY,
    **_SD_STATISTICS,
    "repeat_correlation": Statistic(
        "correlation of successive deviations on a repeated target",
        SIGNED_UNIT,
        controls=_ALL_CONTROLS,
    ),
    "push_slope": Statistic(
        "slope of the deviation on the previous target; negative is push", controls=_ALL_CONTROLS
    ),
    "push_slope_first_half": Statistic("the push slope in the first half", controls=_ALL_CONTROLS),
    "push_slope_second_half": Statistic(
        "the push slope in the second half", controls=_ALL_CONTROLS
    ),
    "push_nearest": Statistic(
        "deviation away from an adjacent previous target, relative to repeats"
    ),
    "push_farthest": Statistic("the same at the greatest distance between targets"),
    "push_growth": Statistic(
        "farthest minus nearest; positive when push grows with distance",
        min_category_count=3,
        controls=_ALL_CONTROLS,
    ),
    **_REPEAT_STATISTICS,
}
CLASSIFICATION = {
    **ACCURACY,
    **_SD_STATISTICS,
    "assimilation_slope": Statistic(
        "slope of the deviation on the previous target; positive is assimilation",
        controls=_ALL_CONTROLS,
    ),
    "assimilation_slope_first_half": Statistic(
        "the assimilation slope in the first half", controls=_ALL_CONTROLS
    ),
    "assimilation_slope_second_half": Statistic(
        "the assimilation slope in the second half", controls=_ALL_CONTROLS
    ),
    **_REPEAT_STATISTICS,
    "border_errors_after_repeat": Statistic(
        "proportion incorrect near a border, after the same category", PROPORTION
    ),
    "border_errors_after_neighbour": Statistic(
        "the same after the category across it, at matched distance", PROPORTION
    ),
    # Non-uniform stimuli give an excess without any memory, which shuffling preserves.
    "border_excess": Statistic(
        "after a repeat minus after the neighbour", SIGNED_UNIT, controls=("shuffled",)
    ),
    "peak_shift": Statistic(
        "accuracy far beyond an outer category's centre, minus accuracy at it", SIGNED_UNIT
    ),
    "prototype_shift": Statistic(
        "how far the outer prototypes lie outward of their categories' centres",
        is_observable=False,
    ),
}


def define_controls(statistics: Mapping[str, Statistic]) -> dict[str, Statistic]:
    """Return the controls of `statistics`, named NAME_CONTROL."""
    return {
        f"{name}_{control}": replace(
            statistic, description=f"{name}, {description}", is_control=True, controls=()
        )
        for control, description in CONTROLS.items()
        for name, statistic in statistics.items()
        if control in statistic.controls
    }
