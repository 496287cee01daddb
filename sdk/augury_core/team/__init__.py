"""Teams: their file, their protocol and their sessions."""
