"""Detector, estimator and tracking over a backend. Needs no torch."""
