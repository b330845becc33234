"""Glioma grades, as BraTS divides them."""

import re
from enum import StrEnum

from SlicerPrepAblation.core.errors import InputError


class Grade(StrEnum):
    HIGH = "HGG"
    LOW = "LGG"


_WORDS: dict[str, Grade | None] = {
    "|na|nan|unknown|none": None,
    "hgg|high(grade)?|gbm|glioblastoma|(who)?(grade)?(4|iv)": Grade.HIGH,
    "lgg|low(er)?(grade)?|(who)?(grade)?(1|2|i|ii)": Grade.LOW,
}


def grade_called(text: str) -> Grade | None:
    """`None` if no grade is stated."""
    letters = re.sub(r"[\W_]", "", text.casefold())
    for pattern, grade in _WORDS.items():
        if re.fullmatch(pattern, letters):
            return grade
    raise InputError(
        f"its grade is '{text}'. Write HGG or LGG, or leave it empty; data sets differ on which of them grade 3 is."
    )
