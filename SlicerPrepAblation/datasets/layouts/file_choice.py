"""Choosing the scans and the reference mask among one case's image files."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import REFERENCE_ORDER, Sequence, common_other_called
from SlicerPrepAblation.datasets.cases import NONE_FOUND, Case, are_copies
from SlicerPrepAblation.datasets.dicom.recognition import Verdict, recognise
from SlicerPrepAblation.datasets.dicom.selection import choose
from SlicerPrepAblation.datasets.layouts import public_sets
from SlicerPrepAblation.datasets.layouts.names import MaskCertainty, ParsedName
from SlicerPrepAblation.datasets.layouts.sidecars import is_equidistant_copy
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol
from SlicerPrepAblation.io.volumes import ImageFile, image_stem, read_header, read_volumes

# Brains start at about 900 mL, and tumours with their oedema end at about 400.
MAX_LESION_ML = 600
_BY_NAME = "its name"


def case_of(name: str, files: dict[Path, ParsedName]) -> Case:
    """Make a case of its image files: choose a scan for each sequence and the reference mask, and note any doubts."""
    seg = _reference_mask(files)
    ambiguous, further = _ambiguous_files(files), _other_sequences(files)
    converted = [parsed.candidate for parsed in files.values() if parsed.candidate]
    verdicts = list(zip(converted, _recognise(converted), strict=True))
    best_rank = {s: min((r.rank for r in files.values() if _is_clear(r, s)), default=0) for s in Sequence}
    for path, parsed in files.items():
        if path not in (seg, *further.values()) and not parsed.candidate:
            verdict = _verdict(parsed, best_rank, is_contested=parsed.sequence in ambiguous)
            verdicts.append((Candidate(ImageFile(path), Protocol()), verdict))

    case = choose(name, verdicts)
    reasons = {s: why for s, why in case.reasons.items() if why not in (NONE_FOUND, f"{_BY_NAME}.")}
    reasons |= {s: f"it could be any of {', '.join(path.name for path in paths)}." for s, paths in ambiguous.items()}
    doubts = [
        f"{one.source.description} was left out. It may be a better {sequence.name}, or one of another visit."
        for one, verdict in verdicts
        for sequence in verdict.may_be
        if sequence in case.scans and len(verdict.may_be) == 1
    ]
    doubts += [
        f"{scan.description} was interpolated from unevenly spaced slices, so some may be missing."
        for scan in case.scans.values()
        if is_equidistant_copy(scan.address()[0])
    ]
    labels = public_sets.convention_of(name, seg.name if seg else "")
    return replace(
        case,
        scans={**case.scans, **{sequence: ImageFile(path) for sequence, path in further.items()}},
        seg=seg,
        labels=labels,
        reasons=reasons,
        doubts=tuple(doubts),
        notes=(*case.notes, *dict.fromkeys(parsed.note for parsed in files.values() if parsed.note)),
        unrecognised=case.unrecognised.union(ambiguous),
    )


def _other_sequences(files: dict[Path, ParsedName]) -> dict[Sequence, Path]:
    """Find files such as `p1_adc` beside `p1_flair`: named like the case's scans, and the only one of their kind.

    A plain `dwi` is passed over, as it is usually the scanner's series of many volumes.
    """
    owners = {parsed.owner for parsed in files.values() if parsed.is_scan}
    found = defaultdict(list)
    for path, parsed in files.items():
        owner, _, word = re.sub(r"[-_. ](?=[^-_. ]*$)", "/", image_stem(path) or "").rpartition("/")
        if owner in owners and not parsed.candidate and (sequence := common_other_called(word)) and sequence != "dwi":
            found[sequence].append(path)
    return {sequence: paths[0] for sequence, paths in sorted(found.items()) if len(paths) == 1}


def _is_clear(parsed: ParsedName, sequence: Sequence) -> bool:
    return parsed.sequence == sequence and parsed.is_scan and not parsed.rest


def _verdict(parsed: ParsedName, best_rank: dict[Sequence, int], *, is_contested: bool) -> Verdict:
    if parsed.mask is not None:
        return Verdict(None, "a mask, but not clearly the reference")
    if parsed.may_be:
        return Verdict(None, "its name doesn't tell whether it had contrast", parsed.may_be)
    if parsed.resembles:
        return Verdict(None, "its name hints at a sequence, but is not clear", (parsed.resembles,))
    if not (sequence := parsed.sequence):
        return Verdict(None, parsed.kind or "its name is not that of a sequence")
    if parsed.rest:
        return Verdict(None, f"it is not clear what '{parsed.rest}' in its name means", (sequence,))
    if parsed.rank > best_rank[sequence]:
        return Verdict(None, f"another form of the {sequence.name}")
    return Verdict(None, f"one of several {sequence} files") if is_contested else Verdict(sequence, _BY_NAME)


def _recognise(converted: list[Candidate]) -> list[Verdict]:
    """Recognise converted series, unless two of them share a number and so must come from different studies."""
    times = defaultdict(set)
    for one in converted:
        times[one.number, one.protocol.image_type].add(one.started)
    verdicts = recognise(converted)
    if all(len(started) == 1 or not number for (number, _), started in times.items()):
        return verdicts
    reason = "the folder mixes several studies; convert each into a folder of its own"
    return [Verdict(None, reason, (v.sequence,) if v.sequence else v.may_be) for v in verdicts]


def _ambiguous_files(files: dict[Path, ParsedName]) -> dict[Sequence, list[Path]]:
    """For each sequence, its competing files if they are neither runs, forms nor copies of one scan."""
    ambiguous = {}
    for sequence in Sequence:
        clear = {path: parsed for path, parsed in files.items() if _is_clear(parsed, sequence)}
        paths = [path for path, parsed in clear.items() if parsed.rank == min(r.rank for r in clear.values())]
        spellings, stems = {clear[path].spelling for path in paths}, set(map(image_stem, paths))
        are_forms = len(spellings) == 1 and len(stems) == len(paths)
        if not (are_forms or all(are_copies(ImageFile(paths[0]), ImageFile(path)) for path in paths[1:])):
            ambiguous[sequence] = paths
    return ambiguous


def _reference_mask(files: dict[Path, ParsedName]) -> Path | None:
    """Choose the one file that is most certainly the reference mask. Ties go by the scan that it was drawn on."""
    masks = {
        path: (parsed.mask, (None, *REFERENCE_ORDER).index(parsed.sequence))
        for path, parsed in files.items()
        if parsed.mask is not None and not parsed.rest
    }
    surest = [path for path, certainty in masks.items() if certainty == min(masks.values())]
    if len(surest) != 1 or (masks[surest[0]][0] == MaskCertainty.ANY_MASK and _may_be_of_the_brain(surest[0])):
        return None
    return surest[0]


def _may_be_of_the_brain(mask: Path) -> bool:
    try:
        return int(np.count_nonzero(read_volumes(mask).any(axis=0))) * read_header(mask)[0].voxel_ml > MAX_LESION_ML
    except InputError:
        return True
