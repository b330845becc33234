"""Which sequence a series is, from its parameters, contrast tags and description."""

from dataclasses import dataclass

from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence
from SlicerPrepAblation.datasets.cases import is_usable
from SlicerPrepAblation.datasets.dicom.acquisitions import acquisitions
from SlicerPrepAblation.io.descriptions import described_contrast, described_kind, described_weighting, says
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol

# Scanners and planning systems make these; an original that is called so is a scan for planning.
_DERIVED_WORDS = r"plan\w*|fusion|colou?r\w*|render\w*|vrt?|seg|segment\w*|mask|dose|contours?|synth\w*"
_WEIGHTING_TERMS = {"T1": Sequence.T1, "T2": Sequence.T2, "FLUID_ATTENUATED": Sequence.FLAIR}


@dataclass(frozen=True)
class Verdict:
    """Which sequence a series is, if that can be told, and why.

    Otherwise, `may_be` has the sequences that the user is asked about, and `resembles` those for which the series is
    only mentioned, should the case lack them.
    """

    sequence: Sequence | None
    reason: str
    may_be: tuple[Sequence, ...] = ()
    resembles: tuple[Sequence, ...] = ()


def recognise(study: list[Candidate]) -> list[Verdict]:
    """Tell the sequence of each volume of one study. Contrast can be judged only among a study's series."""
    has_scans = not all(one.is_picture for one in study)
    verdicts = [_verdict(one, is_picture=one.is_picture and has_scans) for one in study]
    t1s = [one for one, verdict in zip(study, verdicts, strict=True) if verdict.sequence == Sequence.T1]
    groups = acquisitions(t1s, study)
    return [
        _contrast(one, verdict.reason, groups) if verdict.sequence == Sequence.T1 else verdict
        for one, verdict in zip(study, verdicts, strict=True)
    ]


def _verdict(candidate: Candidate, *, is_picture: bool) -> Verdict:
    """Tell one volume's weighting, or what else it is. Every T1-weighted volume counts as a T1 here."""
    protocol = candidate.protocol
    if protocol.modality != "MR":
        return Verdict(None, "not an MR scan")
    if kind := protocol.other_kind:
        return Verdict(None, kind)
    if protocol.is_derived and says(protocol.words, _DERIVED_WORDS):
        return Verdict(None, "a derived picture")
    verdict = _weighting(protocol)
    kind = described_kind(protocol.words)
    if not kind and is_picture:
        kind = "a picture or a few slices, not a whole scan"
    elif not kind and protocol.is_derived and not is_usable(candidate.source):
        kind = "no usable volume"
    elif not kind and protocol.is_derived and verdict.may_be:
        return Verdict(None, "a derived image of unclear weighting", resembles=verdict.may_be)
    if not kind:
        return verdict
    # Words and shapes can mislead, so such a series is named if the case then lacks what it looks like.
    alike = verdict.sequence or described_weighting(protocol.words)
    if alike == Sequence.T1 and _evidence(protocol, tags_tell=True) == {True}:
        alike = Sequence.T1CE
    return Verdict(None, kind, resembles=(alike,) if alike and kind != "a localizer" else ())


def _weighting(protocol: Protocol) -> Verdict:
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
    if stated := [sequence for term, sequence in _WEIGHTING_TERMS.items() if term in protocol.image_type]:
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


def _evidence(protocol: Protocol, *, tags_tell: bool) -> set[bool]:
    """What the description, and the tags if they can be trusted, say: True for after contrast, False for before."""
    tagged = protocol.contrast_given
    return described_contrast(protocol.words) | ({tagged} if tags_tell and tagged is not None else set())


def _contrast(candidate: Candidate, weighting: str, groups: list[list[Candidate]]) -> Verdict:
    """Tell whether a T1-weighted volume had contrast. `groups` has the study's T1-weighted acquisitions."""

    def verdict(sequence: Sequence | None, why: str) -> Verdict:
        return Verdict(sequence, f"{weighting}; {why}", () if sequence else T1_WEIGHTED)

    # Some scanners write the study's contrast agent into every series, also those taken before the injection.
    tags_tell = len(groups) == 1 or not all(one.protocol.contrast_given for group in groups for one in group)

    def evidence(*volumes: Candidate) -> set[bool]:
        return set().union(*(_evidence(one.protocol, tags_tell=tags_tell) for one in volumes))

    own = next((group for group in groups if candidate in group), [])
    marks = evidence(candidate) or evidence(*own)
    if marks == {True}:
        return verdict(Sequence.T1CE, "marked as after contrast")
    if marks == {False}:
        return verdict(Sequence.T1, "marked as before contrast")
    if marks:
        return verdict(None, "it is marked both as before and as after contrast")
    enhanced = [group[0] for group in groups if evidence(*group) == {True}]
    if enhanced and not any(_acquired_before(other, own[0] if own else candidate) for other in enhanced):
        return verdict(Sequence.T1, "acquired before the series with contrast")
    if not own:
        return Verdict(None, "derived, and not marked as before or after contrast", resembles=T1_WEIGHTED)
    if enhanced:
        return verdict(None, "not marked as enhanced, but acquired after a series that is")
    if len(groups) == 1:
        return verdict(Sequence.T1, "no sign of contrast")
    return verdict(None, "nothing says which of the T1-weighted series had contrast")


def _acquired_before(first: Candidate, second: Candidate) -> bool:
    if first.acquired and second.acquired and first.acquired != second.acquired:
        return first.acquired < second.acquired
    return first.number <= second.number
