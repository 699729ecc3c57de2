"""The statistics of a table of trials."""
