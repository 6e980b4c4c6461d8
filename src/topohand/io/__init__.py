"""Pictures and folders in, results out."""
