"""Reads a command line the way the system would, so that the guard judges what would really run."""
