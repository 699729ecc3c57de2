"""The study: the user's validated settings, how they are read, and the identity of a run."""
