"""The tools that reach the web, and the guard on where they may go."""
