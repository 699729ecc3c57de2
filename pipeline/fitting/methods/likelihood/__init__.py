"""Fit each participant, or all of them pooled, by maximum likelihood."""
