"""Intervals for the differences between cells in a parameter that varies by condition."""

from itertools import combinations

import numpy as np

from catfit.config.cell_names import strip_cell
from catfit.fitting.uncertainty.posterior import Draws, get_interval_quantiles
from catfit.fitting.uncertainty.result import Interval
from catfit.reporting.contrasts import MAX_PAIRED_LEVELS
from catfit.search.space import Space


def compute_cell_contrasts(space: Space, draws: Draws, level: float) -> dict[str, Interval]:
    """Return intervals by a label such as `v_c[b] / v_c[a]`: a ratio on a log scale, else `−`."""
    contrasts = {}
    for parameter in dict.fromkeys(map(strip_cell, space.names)):
        indices = [i for i, name in enumerate(space.names) if strip_cell(name) == parameter]
        pairs = list(combinations(indices, 2))
        for first, second in pairs[
            : len(indices) - 1 if len(indices) > MAX_PAIRED_LEVELS else None
        ]:
            is_ratio = space.is_logarithmic[[first, second]].all()
            symbol, operation = ("/", np.divide) if is_ratio else ("−", np.subtract)
            values = operation(draws.candidates[:, second], draws.candidates[:, first])
            quantiles = np.quantile(
                values, get_interval_quantiles(level), weights=draws.weights, method="inverted_cdf"
            )
            label = f"{space.names[second]} {symbol} {space.names[first]}"
            contrasts[label] = Interval.from_quantiles(quantiles)
    return contrasts
