"""The recipe of the bundled MS model."""
