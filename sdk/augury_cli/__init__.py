"""The ``augury`` command."""
