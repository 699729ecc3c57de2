"""Optimizers over the unit cube of a parameter space."""
