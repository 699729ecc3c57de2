"""Benchmarks of catfit against peer implementations. Run `python -m benchmarks --help`."""
