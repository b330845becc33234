"""What the names of a folder's image files say: whose each is, and which sequence or mask."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence, sequence_called
from SlicerPrepAblation.io.descriptions import (
    T1_TECHNIQUES,
    described_contrast,
    described_kind,
    described_sequence,
    is_contrast_word,
)

if TYPE_CHECKING:  # Slicer's own process reads names too, and has none of the packages behind this.
    from SlicerPrepAblation.io.dicom.protocol import Candidate

SEPARATORS = "-_. "
_PLANES = r"ax|axi|axial|tra|trans|transverse|sag|sagittal|cor|coronal|[23]d"
TECHNIQUES = (
    rf"{_PLANES}|se|tse|fse|frfse|ffe|tfe|gre|fl[23]d|tfl|tirm|ir|spc|space|cube|vista|vibe|blade|propeller|fs|fatsat"
    r"|spir|spair|iso|\d(p\d+)?mm|weighted|w|wip|mpr|hires|highres|nd|rms|mri?|image|img|scan|nii|mag|in|ip"
)
PROCESSING = (
    r"bias|n[34]|n4itk|corr|corrected|unbiased|pp|preproc\w*|processed|reg|coreg|registered|aligned|r2s|bet|brain|ss"
    r"|skull|strip|(un|skull)?stripped|defaced|anon|isovox|mni\d*|sri\d*|norm|normali[sz]ed|resampled|denoised|raw|orig"
    r"|crop|cropped|on|middle"
)
_CONTRAST_IN_FRONT = r"(pre|post|non?)(gd|gad|contrast)?|gad|contrast|enhanced|native"
_LESION = r"(ms|wm|whole)?(lesions?|tumou?r)|wmh"
_SEGMENTATION = r"seg|segm|segmentations?|labels?|labelmap|gt|(ground)?truth|annotations?|glistrboost"
_FINAL = r"consensus|manuallycorrected"
_MASK = rf"(manual|final|{_LESION})?({_SEGMENTATION}|masks?|roi)\d?|{_LESION}|{_FINAL}"
_OF_A_MASK = rf"{_MASK}|ground|manual|final|expert"
_VISIT = r"\d+|(time|timepoint|tp|visit|ses|session|week|month|study|scan|v|fu)\W?\d+|baseline|follow\W?up|before|after"

# Besides at separators, words part between a sequence and a number: `P01FLAIR`, `flair2`.
_WORD = (
    r"(?i)dark[-_ ]fluid|da-fl|(?<![a-z0-9])(ce|gd)[-_]t1w?(?![a-z0-9])|(flair|t1ce?|t1gd|t[12]w)(?=\d)"
    r"|[^-_. ()]+?(?<!t[12])(?<=\d)(?=flair|t[12](?!\d))|[^-_. ()]+"
)


class MaskCertainty(IntEnum):
    """How certain it is that a mask is the reference mask. Lower is more certain."""

    FINAL = 0
    STATED = 1
    ANY_MASK = 2


@dataclass(frozen=True)
class ParsedName:
    """What a file's name says about it.

    Attributes:
        owner: What stands before the sequence or the word for a mask; empty if only its folder tells whose it is.
        rest: What stands after it and is not understood. It may name a patient or a visit.
        mask: Set if it is a mask.
        kind: What it is, if it is known to be neither a sequence of ours nor a reference mask.
        spelling: The words for its sequence. Files that agree in them are forms or runs of one scan.
        rank: Of several files for a sequence, only those with the lowest compete.
        may_be: The sequences that it could be, if its name leaves a doubt.
        resembles: The sequence that a name hints at, if it can't be taken apart.
        candidate: Set if it is to be recognised as a series of a study is.
        note: What was assumed in parsing its name.
    """

    owner: str = ""
    sequence: Sequence | None = None
    rest: str = ""
    mask: MaskCertainty | None = None
    kind: str = ""
    spelling: str = ""
    rank: int = 0
    may_be: tuple[Sequence, ...] = ()
    resembles: Sequence | None = None
    candidate: "Candidate | None" = None
    note: str = ""

    @property
    def is_scan(self) -> bool:
        """Whether the file is, or may be, a scan of one of the sequences."""
        return bool(self.sequence or self.may_be or self.candidate) and self.mask is None

    def as_unrelated(self) -> "ParsedName":
        """The same file as seen from a case that it lies beside, but is not named as part of."""
        return ParsedName(kind=self.kind, resembles=self.resembles)


def is_word(word: str, pattern: str) -> bool:
    """Whether the whole word matches a pattern, in any letter case."""
    return bool(re.fullmatch(pattern, word, re.IGNORECASE))


def names_a_visit(text: str) -> bool:
    """Whether the text is only a visit's name or number, such as `tp2` or `baseline`."""
    return is_word(re.sub(r"[-_. ]", "", text), rf"({_VISIT})+")


def without_ending(owner: str, pattern: str) -> str:
    """Remove the words that match `pattern` from the end of `owner`."""
    return re.sub(rf"(?i)((^|[-_. ]+)({pattern}))+$", "", owner)


def read_names(stems: list[str]) -> list[ParsedName]:
    """Parse a folder's names together: `p1_T2_FLAIR` is of a visit `p1_T2` if there is a `p1_T2_T1` too."""
    names = list(map(_Name, stems))
    shortest = [name.parse() for name in names]
    roles: dict[str, set[object]] = {}
    for parsed in shortest:
        if parsed.sequence or parsed.mask is not None:
            roles.setdefault(parsed.owner, set()).add(parsed.sequence if parsed.mask is None else "mask")
    is_alone = sum(parsed.is_scan for parsed in shortest) == 1
    return [
        parsed if len(roles.get(parsed.owner, ())) > 1 else name.parse(reach_back=True, is_alone=is_alone)
        for name, parsed in zip(names, shortest, strict=True)
    ]


class _Name:
    """A file's name without its suffix, split into words."""

    def __init__(self, stem: str) -> None:
        self.stem = stem = _without_second_sequence(stem)
        self.spans = list(re.finditer(_WORD, stem))
        self.words = [span[0].casefold() for span in self.spans]
        self.sequences = list(map(_sequence_in, self.words))
        if not any(self.sequences):
            self.sequences = [Sequence.T1CE if word == "gado" else None for word in self.words]

    def parse(self, *, reach_back: bool = False, is_alone: bool = False) -> ParsedName:
        """With `reach_back`, words before the sequence may belong to it. `is_alone` marks a folder's only scan."""
        last = max((n for n, sequence in enumerate(self.sequences) if sequence), default=-1)
        masks = [n for n, word in enumerate(self.words) if is_word(word, _MASK)]
        if masks and (masks[-1] > last or (masks[-1] == last - 1 and not is_word(self.words[last - 1], _LESION))):
            return self._mask(masks[-1])
        if last < 0:
            ending = "".join(self.words[-1:])
            kind = "proton density" if is_word(ending, r"pdw?|dp") else described_kind(ending)
            return ParsedName(kind=kind) if kind else ParsedName(resembles=_suggested_sequence(self.stem))
        return self._scan(last, reach_back=reach_back, is_alone=is_alone)

    def _before(self, index: int) -> str:
        return without_ending(self.stem[: self.spans[index].start()].rstrip(SEPARATORS), _PLANES)

    def _unknown(self, start: int, known: str) -> list[str]:
        return [span[0] for span in self.spans[start:] if not is_word(span[0], known)]

    def _mask(self, index: int) -> ParsedName:
        while index and is_word(self.words[index - 1], _OF_A_MASK):
            index -= 1
        words = [word for word in self.words[index:] if is_word(word, _MASK)]
        certainty = (
            MaskCertainty.ANY_MASK if all(is_word(word, r"(masks?|roi)\d?") for word in words) else MaskCertainty.STATED
        )
        if any(is_word(word, _FINAL) for word in words):
            certainty = MaskCertainty.FINAL
        known = rf"{_OF_A_MASK}|{TECHNIQUES}|(?!brain|skull|bet)({PROCESSING})"
        rest = [word for word in self._unknown(index, known) if not _sequence_in(word)]
        drawn_on = next(filter(None, self.sequences[index:]), None)
        return ParsedName(self._before(index), drawn_on, "_".join(rest), certainty)

    def _scan(self, index: int, *, reach_back: bool, is_alone: bool) -> ParsedName:
        sequence, start = self.sequences[index], index
        earlier = max((n for n in range(index) if not is_word(self.words[n], TECHNIQUES)), default=index)
        before = self.sequences[earlier] if earlier < index else None
        is_technique = is_word(self.words[index], T1_TECHNIQUES)
        if is_technique and before in T1_WEIGHTED:
            sequence, start, is_technique = before, earlier, False
        elif reach_back and sequence == Sequence.FLAIR and before == Sequence.T2:
            start = earlier
        elif reach_back and sequence == Sequence.FLAIR and before == Sequence.T1 and not is_alone:
            sequence, start = before, earlier  # GE's name for a T1-weighted inversion recovery.
        elif reach_back and sequence == Sequence.T1:
            while start and is_word(self.words[start - 1], _CONTRAST_IN_FRONT):
                start -= 1

        text, tail = self.stem[self.spans[start].start() :], self.stem[self.spans[index].end() :]
        owner, rest = self._before(start), self._unknown(index + 1, rf"{TECHNIQUES}|{PROCESSING}")
        if any(is_word(word, TECHNIQUES) for word in self.words[index:]) or is_word(self.words[index], T1_TECHNIQUES):
            rest = [word for word in rest if not is_word(word, r"p[2-4]")]  # Siemens's factor of acceleration.
        if kind := described_kind(tail) or ("a fat image" if is_word(tail, r"[-_. ]f") else None):
            return ParsedName(owner, kind=kind)
        spelling = [self.words[index], *rest]
        if sequence in T1_WEIGHTED:
            said = described_contrast(text) | ({True} if sequence == Sequence.T1CE else set())
            if len(said) > 1 or text.casefold().endswith("-c"):  # The dash may be a minus.
                return ParsedName(owner, may_be=T1_WEIGHTED)
            sequence = Sequence.T1CE if True in said else Sequence.T1
            rest = [word for word in rest if not (said and is_contrast_word(word))]
        # dcm2niix puts the study's time and then the series' number at the end.
        unknown = re.sub(r"(^|_)(\d{14})_\d+[a-z]?$", r"\1\2", "_".join(rest))
        is_processed = any(is_word(word, PROCESSING) for word in self.words[index + 1 :])
        spelt = "".join(word for word in spelling if not word.isdecimal()).casefold()
        return ParsedName(
            owner, sequence, unknown, spelling=re.sub("^[23]d", "", spelt), rank=2 * is_processed + is_technique
        )


def _without_second_sequence(stem: str) -> str:
    """Reword names such as `t1ce-t1`, a subtraction, and `flair_to_t1`, so that neither is taken for a T1."""
    if found := re.fullmatch(r"(?i)(.*(?<![a-z])t1(ce?|gd|post))(-|[-_ ]minus[-_ ])t1(w|n|pre)?", stem):
        return f"{found[1]}_subtraction"
    if found := re.fullmatch(r"(?i)(.+?)[-_ ](?:reg|coreg)?(?:to|in|on)[-_ ]?([^-_ ]+)(?:[-_ ]space)?", stem):
        is_of_a_scan = any(_sequence_in(word[0]) for word in re.finditer(_WORD, found[1]))
        return f"{found[1]}_registered" if is_of_a_scan and _sequence_in(found[2]) else stem
    return stem


def _suggested_sequence(stem: str) -> Sequence | None:
    if glued := re.search(r"(?i:flair|mprage|t[12](w|ce?|gd|post|pre|se|tse|fse).*)|(?<![A-Z])T[12](?!\d).*", stem):
        return described_sequence(glued[0]) or sequence_called(glued[0][:2])
    if re.search(r"(?<![a-z])t1[a-z]", stem):
        return Sequence.T1CE
    is_only_about_contrast = all(map(is_contrast_word, re.split(r"[-_. ]+", stem)))
    return Sequence.T1CE if is_only_about_contrast and len(stem) > 1 and described_contrast(stem) == {True} else None


def _sequence_in(word: str) -> Sequence | None:
    bare = re.sub(r"(?i)^([23]d|ax|sag|cor|s|e)(?=t[12]|flair)|(?<=w)i$", "", word)
    if is_word(bare, T1_TECHNIQUES):
        return Sequence.T1
    return Sequence.FLAIR if is_word(bare, r"dark\W?_?fluid|da-fl") else sequence_called(bare)
