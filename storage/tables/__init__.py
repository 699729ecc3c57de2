"""Tables of trials: read as people save them, and written for other programs."""
