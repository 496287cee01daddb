"""``Auggie.map``: one run for each row of a DataFrame."""
