"""A module per command. Its `run` returns how many cases were done and how many failed."""
