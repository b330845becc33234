"""What makes the network that finds lesion change between two FLAIRs: `python -m model_recipes.change --help`."""
