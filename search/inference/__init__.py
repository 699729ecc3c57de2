"""Posterior sampling and profiles over the unit cube."""
