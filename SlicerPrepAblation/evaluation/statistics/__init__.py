"""Statistical comparison of the arms in a table of scores."""
