"""Fit Bayesian models of human category learning to human data."""

import lazy_loader

# The imports in __init__.pyi run on first use, so `catfit --help` does not wait for Numba and Ray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
