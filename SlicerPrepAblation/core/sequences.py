"""MR sequences: the four standard ones, and any others that a user names."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.text import letters_of


class Sequence(StrEnum):
    """An MR sequence. T1CE is the T1-weighted scan after a contrast agent.

    Iterating over the class gives the four standard sequences. Any other is made from its name, as in
    `Sequence("adc")`, so use `in_order` to go through those that a case or a model has.
    """

    T1 = "t1"
    T1CE = "t1ce"
    T2 = "t2"
    FLAIR = "flair"

    @classmethod
    def _missing_(cls, value: object) -> "Sequence | None":
        if not isinstance(value, str):
            return None
        if standard := sequence_called(value):
            return standard
        if not re.fullmatch(r"[a-z][a-z0-9]{0,23}", name := _plain(value)) or re.fullmatch(_RESERVED, name):
            return None
        if sequence_called(name):  # Such as `T1-C`, in which the dash may be a minus.
            return None
        other = str.__new__(cls, name)
        other._name_, other._value_ = name.upper(), name
        return _OTHERS.setdefault(name, other)

    def __reduce_ex__(self, protocol: object) -> tuple:
        return Sequence, (self.value,)

    @property
    def is_standard(self) -> bool:
        """Whether it is one of T1, T1CE, T2 and FLAIR, which are recognised and used without being asked for."""
        return self in REFERENCE_ORDER

    @property
    def option(self) -> str:
        """The start of the command-line argument that gives its image: `--t1=` or `--image=adc=`."""
        return f"--{self}=" if self.is_standard else f"--image={self}="

    @property
    def how_to_name(self) -> str:
        """The option that gives its image, as a message quotes it."""
        return f"--{self}" if self.is_standard else f"--image {self}=FILE"


_OTHERS: dict[str, Sequence] = {}
# Other columns and files have these names, and Windows keeps some for devices.
_RESERVED = r"fusion|seg|mask|brain(mask)?|labels|case|patient|split|grade|site|notes|none|con|prn|aux|nul|(com|lpt)\d"
_COMMON_OTHERS = r"e?adc|dwi(b?\d+)?|b0|b1000|fa|swi|swan|qsm|t2starw?|pdw?|dir|psir|mtr|r?cb[fv]|asl|ktrans"

T1_WEIGHTED = (Sequence.T1, Sequence.T1CE)
REFERENCE_ORDER = (Sequence.T1CE, Sequence.FLAIR, Sequence.T1, Sequence.T2)


def reference_sequence(present: Collection[Sequence]) -> Sequence:
    """The sequence that the others are aligned to, and whose grid the mask takes."""
    return in_reference_order(present)[0]


def in_reference_order(present: Collection[Sequence]) -> list[Sequence]:
    """Sort sequences by how well they serve as the reference."""
    return [*(s for s in REFERENCE_ORDER if s in present), *others_among(present)]


def in_order(present: Collection[Sequence]) -> list[Sequence]:
    """Sort sequences as tables and records list them: the standard ones, and then the others by name."""
    return [*standard_among(present), *others_among(present)]


def standard_among(present: Collection[Sequence]) -> list[Sequence]:
    """Pick the standard sequences, in their usual order."""
    return [sequence for sequence in Sequence if sequence in present]


def others_among(present: Iterable[Sequence]) -> list[Sequence]:
    """Pick the sequences other than the standard ones, sorted by name."""
    return sorted({Sequence(sequence) for sequence in present if sequence not in REFERENCE_ORDER})


def sequences_to_use(named: Collection[Sequence], taken: Collection[Sequence]) -> tuple[Sequence, ...]:
    """The sequences that a user has `named` for a model, or else all. An unknown one, as from a slip, is refused."""
    if unknown := others_among(set(named) - set(taken)):
        raise InputError(f"The model takes {listed(taken)}, and no {listed(unknown)}. Check the sequences.")
    return tuple(named) or tuple(in_order({*Sequence, *taken}))


def listed(sequences: Iterable[Sequence]) -> str:
    """Name sequences for a message, as in `T1, FLAIR`."""
    return ", ".join(sequence.name for sequence in sequences)


def subset_name(sequences: Collection[Sequence]) -> str:
    """Name a set of sequences for a record, in a fixed order, as in `t1+flair`."""
    return "+".join(in_order(sequences))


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
    """The standard sequence that a column, channel or file name stands for: `T1c`, `t1_gd`, `T2-FLAIR` and so on."""
    if re.search(r"(?i)-c$|(c|ce|gd|km)-$|\s-(ce|gd|km)$", name.strip()):  # The dash may be a minus.
        return None
    if re.match(r"(?i)c[\W_]", name):  # As in `c_t1`, the T1 of patient C.
        return None
    letters = _plain(name)
    return next((sequence for sequence, pattern in _NAMES.items() if re.fullmatch(pattern, letters)), None)


def common_other_called(name: str) -> Sequence | None:
    """The sequence that a name stands for, if that is one of the usual others, such as `ADC`, `SWI` or `PD`."""
    return Sequence(name) if re.fullmatch(_COMMON_OTHERS, _plain(name)) else None


def any_sequence_called(name: str) -> Sequence:
    """The standard or other sequence that a user has named. A name that can't be a sequence's is refused."""
    try:
        return Sequence(name)
    except ValueError as error:
        raise InputError(
            f"'{name[:40]}' can't be the name of a sequence. Give one of {', '.join(Sequence)}, or another name of "
            "up to 24 letters and digits, such as adc."
        ) from error


def is_named_in(text: str, sequence: Sequence) -> bool:
    """Whether one of the words of a series' description or a volume's name is the name of a sequence."""
    return sequence in map(_plain, re.split(r"[^\w*]+|_", text))


def _plain(name: str) -> str:
    return letters_of(re.sub(r"(?i)(?<=t2)\*", "star", name))
