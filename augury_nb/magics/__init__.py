"""The ``%augury`` magic. ``commands.py`` lists its commands, and a new one is one more entry there."""
