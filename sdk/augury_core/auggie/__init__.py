"""One agent's typed runs."""
