"""Scripts that Slicer starts by their path. Each finds the package from its own place."""
