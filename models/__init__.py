"""Learners, response models and statistics, as functions of arrays."""
