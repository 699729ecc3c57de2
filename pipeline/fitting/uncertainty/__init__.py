"""Credible intervals, profiles and trade-offs for the fits of any method."""
