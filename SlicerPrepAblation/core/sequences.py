"""The MR sequences that the product knows."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum

from SlicerPrepAblation.core.text import letters_of


class Sequence(StrEnum):
    """An MR sequence. T1CE is the T1-weighted scan after a contrast agent."""

    T1 = "t1"
    T1CE = "t1ce"
    T2 = "t2"
    FLAIR = "flair"


T1_WEIGHTED = (Sequence.T1, Sequence.T1CE)
REFERENCE_ORDER = (Sequence.T1CE, Sequence.FLAIR, Sequence.T1, Sequence.T2)


def reference_sequence(present: Collection[Sequence]) -> Sequence:
    """The sequence that the others are aligned to, and whose grid the mask takes."""
    return next(s for s in REFERENCE_ORDER if s in present)


def listed(sequences: Iterable[Sequence]) -> str:
    """Name sequences for a message, as in `T1, FLAIR`."""
    return ", ".join(sequence.name for sequence in sequences)


def subset_name(sequences: Collection[Sequence]) -> str:
    """Name a set of sequences for a record, in a fixed order, as in `t1+flair`."""
    return "+".join(sequence for sequence in Sequence if sequence in sequences)


def either(sequences: Iterable[Sequence]) -> str:
    """Name alternative sequences for a message, as in `T2 or FLAIR`."""
    return " or ".join(sequence.name for sequence in sequences)


_NAMES = {
    Sequence.T1CE: r"t1w?(ce|c|gd|gad|post|contrast|postcontrast|postgad|postgd|gado|km|ks)|(ce?|gd)t1w?",
    Sequence.T1: r"t1w?(n|pre|native|precontrast)?",
    Sequence.FLAIR: r"(t2w?)?(flair|fla)|t2f",
    Sequence.T2: r"t2w?",
}


def sequence_called(name: str) -> Sequence | None:
    """The sequence that a column, channel or file name stands for: `T1c`, `t1_gd`, `T2-FLAIR` and so on."""
    if re.search(r"(?i)-c$|(c|ce|gd|km)-$|\s-(ce|gd|km)$", name.strip()):  # The dash may be a minus.
        return None
    if re.match(r"(?i)c[\W_]", name):  # As in `c_t1`, the T1 of patient C.
        return None
    letters = letters_of(name)
    return next((sequence for sequence, pattern in _NAMES.items() if re.fullmatch(pattern, letters)), None)
