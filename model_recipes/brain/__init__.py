"""What makes the network that finds the brain: `python -m model_recipes.brain --help`."""
