"""Recipes, and the steps that turn a patient's scans into a network's input."""
