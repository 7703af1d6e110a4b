"""`lightsearch reason`: compare search policies on a language model, at equal tokens."""
