"""The steps of a recipe, a file each."""
