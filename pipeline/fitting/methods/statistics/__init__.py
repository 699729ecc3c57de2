"""Fit simulated statistics to human targets, each within a tolerance."""
