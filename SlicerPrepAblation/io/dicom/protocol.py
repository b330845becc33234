"""How a volume was acquired, as a DICOM header or a converter's sidecar tells it."""

import re
from dataclasses import dataclass

from SlicerPrepAblation.io.descriptions import described_contrast, describes_water_image
from SlicerPrepAblation.io.volumes import Source

_NO_AGENT = r"(n|no|none|non|nein|nej|nee|nie|keine?|geen|ingen|sans|ohne|n/?a|without|false|нет)\b.*|[-0., ]*(ml|cc)?"
# The Image Type terms of each kind of image that is no magnitude image of anatomy.
_OTHER_TYPES = {
    "a localizer": r"LOCALIZER|SCOUT",
    "a diffusion scan": r"DIFFUSION|E?ADC|TRACEW|FA|TENSOR",
    "a perfusion scan": r"PERFUSION|ASL|R?CB[FV]|MTT|TTP",
    "an angiogram": r"ANGIO|TOF|FLOW_ENCODED",
    "a projection or subtraction": r"(\w+_)?MIP(_\w+)?|MNIP|M(IN|AX)_IP|SUB|SUBTRACT\w+|PROJECTION|PJN|VRT|DIVISION",
    "a susceptibility scan": r"SWI|T2_STAR",
    "a phase image or a map": r"P|PHASE|P_(FFE|SE|IR)|(\w+_|[TRB][012])?MAP|R[12]|B[01]|MTR|FF|\w+_FRAC\w*"
    r"|QUANTITY|T[12]_(SE|FFE|IR|MIXED|UNSPECIFIED)",
    "a real or imaginary part": r"C?R|I|REAL|IMAGINARY|(C?R|I)_(FFE|SE|IR)",
    "a fat or opposed-phase image": r"F|FAT|OP|OPP|(OPP|OPPOSED|OUT|OUT_OF)_?PHASE",
    "a picture": r"SCREEN_?SAVE|POSDISP|\w*THUMB\w*|FUS(ED|ION)|OVERLAY|CSA_REPORT",
    "another contrast": r"STIR",
}


@dataclass(frozen=True, slots=True)
class Protocol:
    """How a frame was acquired. Times are in ms, and 0 if unknown.

    Attributes:
        words: The series description, or else the protocol name. For recognition only: it may hold a name.
        image_type: The Image Type terms, with an enhanced image's frame type and acquisition contrast.
        technique: Scanning Sequence terms: SE, GR, IR, EP.
        contrast_given: What the tags say of a contrast agent; `None` if they are silent.
    """

    modality: str = "MR"
    words: str = ""
    body_part: str = ""
    image_type: frozenset[str] = frozenset()
    technique: frozenset[str] = frozenset()
    repetition_ms: float = 0
    echo_ms: float = 0
    inversion_ms: float = 0
    contrast_given: bool | None = None

    @property
    def is_derived(self) -> bool:
        """Whether the image was computed from other images."""
        return "DERIVED" in self.image_type

    @property
    def is_water_image(self) -> bool:
        """Whether it is the water-only image of a Dixon scan."""
        return bool(self.image_type & {"W", "WATER"}) or describes_water_image(self.words)

    @property
    def other_kind(self) -> str | None:
        """What the Image Type says that it is, if that is anything but a magnitude image of anatomy."""
        terms = [term.replace(" ", "_") for term in self.image_type]
        kinds = (kind for kind, pattern in _OTHER_TYPES.items() if any(re.fullmatch(pattern, t) for t in terms))
        return next(kinds, None)


@dataclass(frozen=True)
class Candidate:
    """A volume that may be one of a case's scans.

    Attributes:
        series: Equal for the volumes of one series; empty if unknown.
        acquired: The time of day of the series, in a form that sorts.
        started: The time of day at which its acquisition began, which copies and reformats keep.
        is_picture: Whether it is something to look at, such as a screen capture, rather than a stack of slices.
    """

    source: Source
    protocol: Protocol
    series: str = ""
    number: int = 0
    acquired: str = ""
    started: str = ""
    is_picture: bool = False


def names_an_agent(text: str) -> bool:
    """Whether the text of a Contrast/Bolus Agent tag means that one was given."""
    return bool(text) and not re.fullmatch(_NO_AGENT, text, re.IGNORECASE) and described_contrast(text) != {False}
