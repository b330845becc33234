"""Glioma grades, as BraTS divides them."""

import re
from enum import StrEnum

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.text import letters_of


class Grade(StrEnum):
    """High-grade or low-grade glioma."""

    HIGH = "HGG"
    LOW = "LGG"


_WORDS: dict[str, Grade | None] = {
    "|na|nan|unknown|none": None,
    "hgg|high(grade)?|gbm|glioblastoma|(who)?(grade)?(4|iv)": Grade.HIGH,
    "lgg|low(er)?(grade)?|(who)?(grade)?(1|2|i|ii)": Grade.LOW,
}


def grade_called(text: str) -> Grade | None:
    """Parse a grade as tables spell it, such as `GBM` or `WHO II`. Returns `None` if the text states none."""
    for pattern, grade in _WORDS.items():
        if re.fullmatch(pattern, letters_of(text)):
            return grade
    raise InputError(
        f"its grade is '{text}'. Write HGG or LGG, or leave it empty; data sets differ on which of them grade 3 is."
    )
