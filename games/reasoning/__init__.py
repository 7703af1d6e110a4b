"""Problems for language models, and their verifiers. `lightsearch.games` exports their names."""
