"""The work of `segment`. `case` makes one result, `earlier` judges an earlier one, and `cohort` runs over the cases."""

from SlicerPrepAblation.workflows.segment.cohort import CaseOutcome, segment

__all__ = ["CaseOutcome", "segment"]
