"""Mozer, Jones and Shettel (2006): context effects in four prototype learners."""
