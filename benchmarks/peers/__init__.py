"""Hand-optimised implementations with other libraries. No module here imports catfit."""
