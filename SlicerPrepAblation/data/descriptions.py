"""What the free text of a series description or a volume's name says about the scan."""

import re
import unicodedata

from SlicerPrepAblation.data.sequences import Sequence, sequence_called

_WEIGHTINGS = {
    Sequence.T1: r"[se]?t1w?|mp ?rage|f?spgr|bravo",
    Sequence.FLAIR: r"flair|dark ?fluid|da ?fl",
    Sequence.T2: r"[se]?t2w?",
}
_AGENT = r"c|ce|gd|gad\w*|km|mdc|contrast[eo]?|dotarem|magnevist|multihance|prohance|clariscan"
_NEGATION = r"pre|prae?|before|vor|avant|no|non|wo|w o|without|ohne|kein|sans|sin|senza"
_BEFORE = rf"({_NEGATION}) ?(i ?v )?({_AGENT}|enhanced)|pre|prae?|nati(v|ve|f)|unenhanced|plain"
_AFTER = rf"post({_AGENT})?|enhanced|{_AGENT}"
_NOT_ABOUT_CONTRAST = r"(pre|post) ?(op|operative|surg\w*|biopsy|resection|treatment|rt|radiation|fossa)"


def _words(text: str) -> str:
    """`text` as plain lower-case words."""
    text = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    text = text.replace("t2*", "t2star").replace("_", " ")
    text = re.sub(r"(t[12]w?)(?=ce?\b|gd|gad|post|pre|flair)|([23]d)(?=t[12]|flair)", r"\1\2 ", text)
    return re.sub(r"\W+", " ", text)


def says(text: str, pattern: str) -> bool:
    """Whether whole words of `text` match `pattern`, whatever their case, accents and punctuation."""
    return bool(re.search(rf"\b({pattern})\b", _words(text)))


def described_weighting(text: str) -> Sequence | None:
    return next((sequence for sequence, words in _WEIGHTINGS.items() if says(text, words)), None)


def described_contrast(text: str) -> set[bool]:
    """True if the text says after contrast, and False if it says before. It may say both or neither."""
    text = re.sub(rf"(?i)(?<=[\s_])-({_AGENT})\b|(?<![a-z])({_AGENT})-(?=[\s_]|$)", " native ", text)
    rest, before = re.subn(rf"\b({_BEFORE})\b", "", re.sub(rf"\b{_NOT_ABOUT_CONTRAST}\b", "", _words(text)))
    return {given for given, said in ((False, before), (True, says(rest, _AFTER))) if said}


def described_sequence(text: str) -> Sequence | None:
    weighting = described_weighting(text)
    if weighting == Sequence.T1 and True in (contrast := described_contrast(text)):
        return None if False in contrast else Sequence.T1CE
    return weighting or sequence_called(re.split(r"[\W_]+", text)[-1])
