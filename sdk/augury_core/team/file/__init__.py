"""The team file: YAML goes in, and a checked ``TeamConfig`` or an error with its line comes out."""
