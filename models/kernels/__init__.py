"""Compiled loops over SIMD lanes. No other package depends on the number of lanes."""
