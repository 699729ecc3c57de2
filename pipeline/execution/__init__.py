"""Where work runs, how it resumes, and the life cycle of a run."""
