"""The recipe of the bundled glioma model."""
