"""Parameter spaces, objectives, optimizers and posterior sampling."""
