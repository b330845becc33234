"""Measurements of a mask, and its scores against a reference."""
