"""Users' models and statistics. Their source is sent with each task, so workers need no copy."""
