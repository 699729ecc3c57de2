"""Compare each participant's trials to criterion with an ideal observer's on the same trials."""
