"""The work of `follow`.

`cohort` runs over the patients, `masks` finds each visit's mask, `pair` compares two visits, `history` numbers the
lesions over all of them, and `review` applies a reader's decisions and writes the report.
"""

from SlicerPrepAblation.workflows.follow.cohort import follow
from SlicerPrepAblation.workflows.follow.review import VisitOutcome, decide

__all__ = ["VisitOutcome", "decide", "follow"]
