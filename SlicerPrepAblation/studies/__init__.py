"""The engine that runs every kind of study: arms by folds by seeds, to a table of scores."""
