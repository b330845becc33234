"""The parts of the module PrepAblation Study."""
