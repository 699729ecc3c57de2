"""Convert positions, in which category c covers [c, c + 1), back to the user's units."""

import math

import numpy as np

from catfit.data.axis import Axis
from catfit.models.core.estimates import Array

_SIGNIFICANT_DIGITS = 12  # fewer than survive a conversion to positions and back
_MIN_SD = 1e-18  # avoids 0 / 0 for a mean on a border


class InvertibleAxis(Axis):
    """An `Axis` that also converts from positions."""

    def to_values(self, positions: Array) -> Array:
        """Invert `to_positions`, and round away the error of the conversion. NaN stays NaN."""
        values = self._invert_scale(self._to_scaled(positions))
        # The error is relative on a log scale, and proportional to the borders on a linear one.
        magnitudes = (
            values if self._is_logarithmic else np.fmax(abs(values), abs(self._borders).max())
        )
        decimals = _SIGNIFICANT_DIGITS - np.ceil(np.log10(magnitudes))
        for precision in np.unique(decimals[np.isfinite(decimals)]):
            values[decimals == precision] = values[decimals == precision].round(int(precision))
        return values + 0.0  # converts -0 to 0

    def convert_moments(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """Return the mean and the SD of values whose positions are normal with `mean` and `sd`.

        The moments are summed over the segments on which the scaled value is linear.
        """
        from scipy.special import log_ndtr, ndtr  # SciPy is slow to import

        widths, sd = np.diff(self._borders), np.maximum(sd, _MIN_SD)
        edges = [-np.inf, *range(2, len(widths) + 1), np.inf]
        # Moments about the value at `mean` avoid cancellation where `sd` is small.
        centre = self._to_scaled(mean)
        first_moment, second_moment = np.zeros((2, len(mean)))
        for index, width in enumerate(widths):
            low, high = (edges[index] - mean) / sd, (edges[index + 1] - mean) / sd
            # For z from low to high, the scaled value is centre + offset + slope * z.
            offset, slope = self._borders[index] + (mean - index - 1) * width - centre, width * sd
            if self._is_logarithmic:
                for power, moment in ((1, first_moment), (2, second_moment)):
                    shift = power * slope
                    log_factor = power * offset + shift**2 / 2
                    # Reflection into the lower tail avoids cancellation.
                    sign = np.where(low > shift, -1, 1)
                    tails = [np.exp(log_factor + log_ndtr(sign * (z - shift))) for z in (low, high)]
                    moment += abs(tails[1] - tails[0])
            else:
                low, high = np.clip([low, high], -40, 40)
                low_density, high_density = np.exp(-np.square([low, high]) / 2) / math.tau**0.5
                mass, z_moment = ndtr(high) - ndtr(low), low_density - high_density
                square_moment = mass + low * low_density - high * high_density
                first_moment += offset * mass + slope * z_moment
                second_moment += (
                    offset * (offset * mass + 2 * slope * z_moment) + slope**2 * square_moment
                )
        value_sd = np.sqrt(np.maximum(second_moment - first_moment**2, 0))
        if self._is_logarithmic:
            return np.exp(centre) * first_moment, np.exp(centre) * value_sd
        return centre + first_moment, value_sd

    def _to_scaled(self, positions: Array) -> Array:
        widths = np.diff(self._borders)
        index = np.searchsorted(np.arange(2, len(widths) + 1), positions, side="right")
        return np.asarray(self._borders[index] + (positions - index - 1) * widths[index])
