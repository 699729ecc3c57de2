"""Fit several models with equal budgets, and compare them."""
