"""The parts of the module PrepAblation Preprocess."""
