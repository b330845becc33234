"""The parts of the module PrepAblation Fusion."""
