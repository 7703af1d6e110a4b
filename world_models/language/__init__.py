"""Language models as samplers and scorers. `lightsearch.world_models` exports their names."""
