"""Telling whether scans were skull-stripped, without seeking the brain again in scans that share a mask."""

from dataclasses import dataclass, field

from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.steps.align import share_a_brain_mask


@dataclass
class StrippingCheck:
    """Tells whether each of one case's scans was skull-stripped. It remembers the last scan that was."""

    _asked: list[Scan] = field(default_factory=list)

    def __call__(self, scan: Scan) -> bool:
        if any(share_a_brain_mask(earlier, scan) for earlier in self._asked):
            return True
        answer = scan.is_stripped
        self._asked = [scan] if answer else self._asked
        return answer
