"""Finds the hands in one frame: a detector proposes, and an estimator verifies."""
