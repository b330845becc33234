"""The parts of the module PrepAblation Follow."""
