"""The base of all results, and their rendering as terminal text, HTML and figures."""
