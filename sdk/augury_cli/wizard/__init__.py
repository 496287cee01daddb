"""Writing a team file with the person: by questions, or from a model's plan."""
