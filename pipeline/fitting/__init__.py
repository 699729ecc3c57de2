"""Fit a bound model: resolve the study, search on workers, and conclude by a `FitMethod`."""
