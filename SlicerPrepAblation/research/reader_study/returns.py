"""What the raters have done, joined with the key."""

from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.research.reader_study.key import Key, read_key
from SlicerPrepAblation.research.reader_study.packet import Answer, Correction, Packet, mask_file


@dataclass(frozen=True)
class Returns:
    """Each rater's latest answer to an item and latest correction of a mask, by (rater, ID)."""

    folder: Path
    key: Key
    answers: dict[tuple[str, str], Answer]
    corrections: dict[tuple[str, str], Correction]

    @classmethod
    def read(cls, folder: Path, shares: list[Path]) -> "Returns":
        """`shares` are copies of the raters' folder; without any, it is looked for where it was made."""
        key = read_key(folder)
        if not (shares or (folder / key.share).is_dir()):
            raise InputError("The raters' folder is no longer where it was made. Say where it is with --share.")
        returns = cls(folder, key, {}, {})
        for packet in map(Packet.read, shares or [folder / key.share]):
            if packet.id != key.id or tuple(packet.orders) != key.raters:
                raise InputError(f"{packet.folder} belongs to another review, or was edited. Give this one's.")
            for rater in key.raters:
                _merge(returns.answers, {(rater, one.item): one for one in packet.answers(rater)})
                _merge(returns.corrections, {(rater, one.mask): one for one in packet.corrections(rater)})
        return returns

    def mask(self, name: str) -> Mask:
        """As it was shown. Only a part of the scan's grid is kept."""
        return read_mask(mask_file(self.folder, name))


def _merge(known: dict, new: dict) -> None:
    """Between copies of the folder, only the clock can tell which is later."""
    known.update({name: one for name, one in new.items() if name not in known or one.time > known[name].time})
