"""A module per command, with `add_arguments` and a `run` that returns how many cases were done and how many failed."""
