"""Statistics of human and simulated trials."""
