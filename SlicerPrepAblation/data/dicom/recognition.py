"""Which sequence a DICOM series is, from its parameters, contrast tags and description."""

import re
from dataclasses import dataclass

from SlicerPrepAblation.data.descriptions import described_contrast, described_weighting, says
from SlicerPrepAblation.data.dicom.headers import Protocol
from SlicerPrepAblation.data.dicom.series import Series
from SlicerPrepAblation.data.sequences import Sequence

# Each kind of series that we don't use: its Image Type terms, and the words of its descriptions.
_OTHER_KINDS = {
    "a localizer": ("LOCALIZER", r"loc|locali[sz]er|scout|aahead|survey|smartbrain|3 ?pl(ane)?|calibration"),
    "a diffusion scan": ("DIFFUSION ADC TRACEW FA", r"dwi|dti|adc|diff(usion)?|trace"),
    "a perfusion scan": ("PERFUSION ASL", r"perf(usion)?|dsc|dce|asl|r?cb[fv]"),
    "an angiogram": ("ANGIO TOF FLOW_ENCODED", r"tof|mra|mrv|angio\w*"),
    "a projection or subtraction": ("MIP MNIP MIN_IP SUB SUBTRACTION PROJECTION", r"mip|minip|sub|subtract\w*"),
    "a susceptibility scan": ("SWI T2_STAR", r"swi|swan|t2 ?star|hemo|t2 (gre|ffe|fl2d)"),
    "a phase image or a map": ("P PHASE PHASE_MAP T1_MAP T2_MAP", r"(field ?)?map(ping)?|phase"),
    "a screen capture": ("SCREEN_SAVE", r"screen ?(save|shot)"),
    "another contrast": ("STIR", r"stir|fgatir|dir|psir|ciss|fiesta|trufi|bffe|inv ?[12]"),
    "not of the brain": ("", r"[ctl]?spine|cervical|lumbar|hws|lws|neck|hals"),
}
_HEAD = r"|.*(brain|head|skull|kopf|cran|neuro|cere|tete|iac|orbit).*"
_WEIGHTING_TERMS = {"T1": Sequence.T1, "T2": Sequence.T2, "FLUID_ATTENUATED": Sequence.FLAIR}


@dataclass(frozen=True)
class Verdict:
    """`sequence` is what the series is, if that can be told; otherwise `may_be` has what it could be."""

    sequence: Sequence | None
    reason: str
    may_be: tuple[Sequence, ...] = ()


def recognise(study: list[Series]) -> list[Verdict]:
    """A verdict on each series of one study. Contrast can be judged only among a study's series."""
    verdicts = [_weighting(series.protocol) for series in study]
    t1s = [series for series, verdict in zip(study, verdicts, strict=True) if verdict.sequence == Sequence.T1]
    return [
        _contrast(series, verdict.reason, t1s) if verdict.sequence == Sequence.T1 else verdict
        for series, verdict in zip(study, verdicts, strict=True)
    ]


def _weighting(protocol: Protocol) -> Verdict:
    if protocol.modality != "MR":
        return Verdict(None, "not an MR scan")
    terms = {term.replace(" ", "_") for term in protocol.image_type}
    for kind, (kind_terms, words) in _OTHER_KINDS.items():
        if terms & set(kind_terms.split()) or says(protocol.words, words):
            return Verdict(None, kind)
    if "EP" in protocol.technique:
        return Verdict(None, "an echo-planar scan")

    named = described_weighting(protocol.words)
    measured = _weighting_by_timing(protocol)
    timing = f"TR {protocol.repetition_ms:g} ms, TE {protocol.echo_ms:.3g} ms"
    timing += f", TI {protocol.inversion_ms:g} ms" if protocol.inversion_ms else ""
    if isinstance(measured, Sequence):
        if named and named != measured and (named, measured) != (Sequence.T2, Sequence.FLAIR):
            return Verdict(None, f"described as {named.name}, but {timing} is {measured.name}", (named, measured))
        return Verdict(measured, timing)
    if measured:
        return Verdict(None, f"{measured} ({timing})")
    if named:
        return Verdict(named, "its description")
    if stated := [sequence for term, sequence in _WEIGHTING_TERMS.items() if term in terms]:
        return Verdict(stated[-1], "its acquisition contrast tag")
    return Verdict(None, "neither its parameters nor its description tell its weighting", tuple(Sequence))


def _weighting_by_timing(protocol: Protocol) -> Sequence | str:
    """The weighting that the timing implies, another kind of scan in words, or nothing."""
    repetition, echo, inversion = protocol.repetition_ms, protocol.echo_ms, protocol.inversion_ms
    inverted = inversion > 0 or "IR" in protocol.technique
    spin, gradient = "GR" not in protocol.technique, "GR" in protocol.technique
    rules: list[tuple[bool, Sequence | str]] = [
        (not (repetition and echo), ""),
        (inversion >= 1300 and echo >= 60, Sequence.FLAIR),
        (spin and 0 < inversion < 300 and repetition >= 1500, "a fat-suppressed inversion recovery"),
        (300 <= inversion < 1300 and echo < 35, Sequence.T1),
        (gradient and echo >= 12, "a susceptibility scan"),
        (gradient and echo < 8 and repetition < 500, Sequence.T1),
        (inverted or gradient, ""),
        (repetition <= 1000 and echo < 35, Sequence.T1),
        (repetition >= 1500 and echo >= 60, Sequence.T2),
        (repetition >= 1800 and echo < 45, "proton density"),
    ]
    return next((weighting for applies, weighting in rules if applies), "")


def _contrast(series: Series, weighting: str, t1s: list[Series]) -> Verdict:
    def verdict(sequence: Sequence | None, why: str) -> Verdict:
        return Verdict(sequence, f"{weighting}; {why}", () if sequence else (Sequence.T1, Sequence.T1CE))

    # Some scanners write the study's contrast agent into every series, also those taken before the injection.
    tags_tell = len(t1s) == 1 or not all(other.protocol.contrast_given for other in t1s)

    def evidence(one: Series) -> set[bool]:
        tagged = one.protocol.contrast_given
        return described_contrast(one.protocol.words) | ({tagged} if tags_tell and tagged is not None else set())

    if evidence(series) == {True}:
        return verdict(Sequence.T1CE, "marked as after contrast")
    if evidence(series) == {False}:
        return verdict(Sequence.T1, "marked as before contrast")
    if evidence(series):
        return verdict(None, "it is marked both as before and as after contrast")
    enhanced = [other for other in t1s if evidence(other) == {True}]
    if len(t1s) == 1:
        return verdict(Sequence.T1, "no sign of contrast")
    if not enhanced:
        return verdict(None, "nothing says which of the T1-weighted series had contrast")
    if any(_acquired_before(other, series) for other in enhanced):
        return verdict(None, "not marked as enhanced, but acquired after a series that is")
    return verdict(Sequence.T1, "acquired before the series with contrast")


def _acquired_before(first: Series, second: Series) -> bool:
    times = [series.first.acquired for series in (first, second)]
    if all(times) and times[0] != times[1]:
        return times[0] < times[1]
    return int(first.first.series_number or 0) <= int(second.first.series_number or 0)


def is_of_head(protocol: Protocol) -> bool:
    """Whether Body Part Examined is empty or names the head. Scanners often fill it from the coil, so it only ranks."""
    return bool(re.fullmatch(_HEAD, protocol.body_part, re.IGNORECASE))
