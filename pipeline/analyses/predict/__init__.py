"""Predict every recorded trial at fixed parameters."""
