"""Players, matches and their statistics."""
