"""What makes each bundled model. Run one as `python -m model_recipes.NAME` from the repository's root."""
