"""The parts of the module PrepAblation Review."""
