"""Finding cases and their reference masks in folders and cohort tables."""
