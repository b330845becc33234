"""The parts of the module PrepAblation Audit."""
