"""Comparing names as people type them, and listing them as people write."""

import re
import unicodedata
from collections.abc import Sequence


def letters_of(name: str) -> str:
    """Reduce a name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.casefold())


def without_accents(text: str) -> str:
    """Remove the accents from a text's letters."""
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def in_words(items: Sequence[str]) -> str:
    """List items as a sentence does: `a, b and c`."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
