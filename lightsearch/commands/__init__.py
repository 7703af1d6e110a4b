"""One module per command. Each `run` returns what `--json` prints."""
