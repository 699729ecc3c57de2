"""One package for each `FitMethod`."""
