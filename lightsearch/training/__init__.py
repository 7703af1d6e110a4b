"""The collect, replay, learn loop and its parts."""
