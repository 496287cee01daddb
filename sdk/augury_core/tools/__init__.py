"""Tools, the approval policy, and requests to the human."""
