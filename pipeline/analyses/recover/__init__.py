"""Simulate experiments from known parameters, and see what fits of them recover."""
