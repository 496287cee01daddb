"""A session in the terminal: its transcript, its requests as cards, and a line to type in."""
