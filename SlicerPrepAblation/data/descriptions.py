"""What the free text of a series description or a volume's name says about the scan."""

import re

from SlicerPrepAblation.data.sequences import Sequence, sequence_called

_WEIGHTINGS = {
    Sequence.T1: r"[se]?t1w?|mp ?rage|f?spgr|bravo",
    Sequence.FLAIR: r"flair|dark ?fluid|da ?fl",
    Sequence.T2: r"[se]?t2w?",
}
_AGENT = r"c|ce|gd|gad\w*|km|mdc|contrast[eo]?|dotarem|magnevist|multihance|prohance|clariscan"
_BEFORE = rf"pre({_AGENT})?|nativ[e]?|unenhanced|noncontrast|(no|non|wo|w o|without|ohne|sans|sin|senza) ({_AGENT})"
_AFTER = rf"post({_AGENT})?|enhanced|{_AGENT}"


def says(text: str, pattern: str) -> bool:
    """Whether whole words of `text` match `pattern`, whatever their case and punctuation."""
    text = text.casefold().replace("t2*", "t2star").replace("_", " ")
    text = re.sub(r"(t[12]w?)(?=ce?\b|gd|gad|post|pre|flair)|([23]d)(?=t[12]|flair)", r"\1\2 ", text)
    return bool(re.search(rf"\b({pattern})\b", re.sub(r"\W+", " ", text)))


def described_weighting(text: str) -> Sequence | None:
    return next((sequence for sequence, words in _WEIGHTINGS.items() if says(text, words)), None)


def described_contrast(text: str) -> bool | None:
    """Whether the text says after contrast or before it; `None` if neither."""
    before = says(text, rf"(?:{_BEFORE})(?! ?op)") or bool(re.search(r"(?i)\s-c\b|\bc-(\s|$)", text))
    return False if before else says(text, rf"(?:{_AFTER})(?! ?op)") or None


def described_sequence(text: str) -> Sequence | None:
    weighting = described_weighting(text)
    if weighting == Sequence.T1 and described_contrast(text):
        return Sequence.T1CE
    return weighting or sequence_called(re.split(r"[\W_]+", text)[-1])
