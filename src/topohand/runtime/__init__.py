"""Detector, estimator and tracking over a backend. Needs no torch."""

import os

# ONNX Runtime 1.29 and later report a device id and each model's metadata to Microsoft unless
# this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
