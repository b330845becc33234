"""Telling whether scans were skull-stripped, without seeking the brain again in scans that share a mask."""

from dataclasses import dataclass

from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.steps.align import share_a_brain_mask


@dataclass
class StrippingCheck:
    """Tells whether each of one case's scans was skull-stripped. It remembers the last scan that was."""

    _stripped: Scan | None = None

    def __call__(self, scan: Scan) -> bool:
        if self._stripped and share_a_brain_mask(self._stripped, scan):
            return True
        if answer := scan.is_stripped:
            self._stripped = scan
        return answer
