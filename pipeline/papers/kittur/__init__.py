"""Kittur, Holyoak and Hummel (2006): the ideal observer in four conditions."""
