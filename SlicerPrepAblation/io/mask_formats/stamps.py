"""The line in a mask file's header that identifies its scan, and that survives an edit in another program."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import lps_view
from SlicerPrepAblation.core.sequences import Sequence, standard_among, subset_name
from SlicerPrepAblation.io.nifti import open_unzipped

# With the sequences, they just fit the description in a NIfTI header.
BITS = 192
# The share of set bits that two signatures have in common: about a third by chance.
SAME_VOXELS = 0.75
_STEP_VOXELS = 2
_HEADER_BYTES = 2**20
_STAMP = re.compile(rf"PrepAblation/((?:(?:{'|'.join(Sequence)})\+?)*)/([0-9a-f]{{{BITS // 4}}})".encode())


class Stamp(NamedTuple):
    """The sequences that a mask was made from, and the signature of the one whose grid it has."""

    sequences: Collection[Sequence]
    signature: str

    @property
    def text(self) -> str:
        """The line for the header. It is empty without a signature."""
        standard = standard_among(self.sequences)  # No other has a bearing on a segment's name, or room here.
        return f"PrepAblation/{subset_name(standard)}/{self.signature}" if self.signature else ""


def signature_of(image: sitk.Image) -> str:
    """Compute a perceptual hash of a scan: which of two nearby voxels is brighter, at fixed places in its middle.

    It survives another format, axis order, position or intensity scale. Another scan of the same head has another.
    """
    voxels = lps_view(image)[0]
    shares = 0.25 + 0.5 * (np.outer(np.arange(BITS), np.sqrt([2, 3, 5])) % 1)
    places = (shares * voxels.shape).astype(int)
    beside = np.minimum(places + _STEP_VOXELS * np.eye(3, dtype=int)[np.arange(BITS) % 3], np.subtract(voxels.shape, 1))
    return np.packbits(voxels[*places.T] > voxels[*beside.T]).tobytes().hex()


def signatures_match(one: str, other: str) -> bool:
    """Whether two signatures are of the same scan."""
    first, second = int(one, 16), int(other, 16)
    return (first & second).bit_count() >= SAME_VOXELS * (first | second).bit_count()


def stamps_in(path: Path) -> list[Stamp]:
    """Find the stamps in a mask file's header, in whichever field a program has carried them over."""
    with open_unzipped(path) as file:
        found = dict.fromkeys(_STAMP.findall(file.read(_HEADER_BYTES)))
    return [
        Stamp(tuple(map(Sequence, filter(None, names.decode().split("+")))), bits.decode()) for names, bits in found
    ]
