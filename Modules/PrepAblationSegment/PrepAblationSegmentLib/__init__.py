"""The logic and the panel of PrepAblationSegment."""
