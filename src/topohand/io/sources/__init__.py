"""Folders, videos, bags and live cameras, each read as a stream of frames."""
