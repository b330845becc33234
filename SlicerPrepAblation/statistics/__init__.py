"""Comparing arms by their per-patient scores. `docs/statistics.md` explains the methods."""
