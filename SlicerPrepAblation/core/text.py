"""Comparing names as people type them."""

import re
import unicodedata


def letters_of(name: str) -> str:
    """Reduce a name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.casefold())


def without_accents(text: str) -> str:
    """Remove the accents from a text's letters."""
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
