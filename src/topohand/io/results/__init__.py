"""Results files, written and read back."""
