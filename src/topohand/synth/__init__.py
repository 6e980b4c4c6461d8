"""Training scenes, drawn and rendered on the training device."""
