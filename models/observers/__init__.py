"""Bayesian observers that count labelled examples of discrete features."""
