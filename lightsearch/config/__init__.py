"""Settings: their schema, how they are composed, and the parts that they name."""
