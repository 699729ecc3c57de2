"""Simulate one parameter set."""
