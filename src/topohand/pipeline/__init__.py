"""Runs the tracker over one recording or many, into files."""
