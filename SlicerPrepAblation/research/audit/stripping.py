"""Whether scans were stripped, with the brain sought once for all that share a mask."""

from dataclasses import dataclass, field

from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.steps.align import share_a_brain_mask


@dataclass
class StrippingCheck:
    """For the scans of one case."""

    _asked: list[Scan] = field(default_factory=list)

    def __call__(self, scan: Scan) -> bool:
        if any(share_a_brain_mask(earlier, scan) for earlier in self._asked):
            return True
        answer = scan.is_stripped
        self._asked = [scan] if answer else self._asked
        return answer
