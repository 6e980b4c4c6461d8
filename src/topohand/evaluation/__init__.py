"""Scores models and prediction files on the benchmarks."""
