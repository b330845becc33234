"""Running a model on a preprocessed case."""
