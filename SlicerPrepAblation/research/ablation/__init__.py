"""Ablation experiments, which the `study` command runs."""
