"""The event log, its SQLite file, stored sessions and recordings."""
