"""File codecs; sources in, results out."""
