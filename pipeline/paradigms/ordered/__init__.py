"""Ordered categories on one stimulus dimension: production and classification."""
