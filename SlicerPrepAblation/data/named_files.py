"""Cases whose file names say what each image is: BraTS, BIDS, and plain folders of `t1.nii.gz` and so on."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.data.cases import Case, Unused
from SlicerPrepAblation.data.descriptions import described_contrast, described_sequence
from SlicerPrepAblation.data.files import printable
from SlicerPrepAblation.data.sequences import Sequence, sequence_called
from SlicerPrepAblation.data.volumes import ImageFile, Source, image_stem
from SlicerPrepAblation.errors import InputError

_SEG = "seg"
_SEG_WORDS = ("seg", "segmentation", "label", "labels", "gt")
_BIDS = re.compile(r"(sub-[a-zA-Z0-9]+)(_ses-[a-zA-Z0-9]+)?((?:_[a-z]+-[a-zA-Z0-9+]+)*)_([a-zA-Z0-9]+)")
_BIDS_SUFFIXES = {"T1w": Sequence.T1, "T2w": Sequence.T2, "FLAIR": Sequence.FLAIR}
# From 2023 on, adult glioma masks have enhancing tumour as 3. Only 2024's, whose visits count from 100, have a 4.
_BRATS_CONVENTIONS = {
    r"brats(18|19|20|2021)_": "brats2021",
    r"brats-gli-\d+-1\d\d$": "brats2024",
    r"brats-(gli|ssa)-": "brats2023",
}


class _Reading(NamedTuple):
    """What a file's name says: whose it is (empty if only its folder tells), and a sequence or `seg`."""

    owner: str
    role: str | None


def find_named_cases(root: Path, files: list[Path]) -> list[Case]:
    """A case for each folder of images, or for each name in it that has images of its own."""
    is_bids = (root / "dataset_description.json").is_file()
    folders: dict[Path, dict[Path, _Reading]] = defaultdict(dict)
    for path in files:
        parts = path.relative_to(root).parts
        if image_stem(path) is not None and not (is_bids and not (parts[0].startswith("sub-") and "anat" in parts)):
            folders[path.parent][path] = _read_name(path)

    groups = [(folder, owner, own) for folder, found in folders.items() for owner, own in _by_owner(found).items()]
    owners = Counter(owner for _, owner, _ in groups)
    cases = []
    for folder, owner, own in groups:
        place = folder.relative_to(root).parts or (root.resolve().name,)
        name = owner if owner and owners[owner] == 1 else "_".join(filter(None, (*place, owner)))
        cases.append(_case(printable(name), own))
    return cases


def _read_name(path: Path) -> _Reading:
    stem = image_stem(path) or ""
    if (bids := _BIDS.fullmatch(stem)) and (bids[4] in _BIDS_SUFFIXES or path.parent.name == "anat"):
        sequence = _BIDS_SUFFIXES.get(bids[4]) or sequence_called(bids[4])
        if sequence == Sequence.T1 and _had_contrast(bids[3], path):
            sequence = Sequence.T1CE
        return _Reading(bids[1] + (bids[2] or ""), None if re.search("_part-(?!mag)", bids[3]) else sequence)
    # The longest ending wins, so that `x_t2_flair` is the FLAIR of x.
    for start in (0, *(separator.end() for separator in re.finditer(r"[-_. ]+", stem))):
        ending = stem[start:]
        if role := _SEG if ending.casefold() in _SEG_WORDS else sequence_called(ending):
            return _Reading(stem[:start].rstrip("-_. "), role)
    return _Reading("", None)


def _had_contrast(entities: str, path: Path) -> bool:
    if agent := re.search(r"_ce-([^_]+)", entities):
        return False not in described_contrast(agent[1]) and agent[1].casefold() not in ("no", "none")
    if told := described_contrast(" ".join(re.findall(r"_(?:acq|rec)-([^_]+)", entities))):
        return told == {True}
    sidecar = path.with_name(f"{image_stem(path)}.json")
    return sidecar.is_file() and bool(read_json(sidecar).get("ContrastBolusIngredient"))


def read_json(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path.name} is not a valid JSON object ({error}). Correct it.") from error


def _by_owner(found: dict[Path, _Reading]) -> dict[str, dict[Path, str | None]]:
    """In a folder with one patient's scans, every other image is that patient's too."""
    with_scans = {reading.owner for reading in found.values() if reading.role not in (None, _SEG)}
    groups: dict[str, dict[Path, str | None]] = defaultdict(dict)
    for path, (owner, role) in found.items():
        if len(with_scans) == 1 and owner not in with_scans:
            groups[next(iter(with_scans))][path] = None if owner else role
        else:
            groups[owner][path] = role
    return groups


def _case(name: str, roles: dict[Path, str | None]) -> Case:
    scans: dict[Sequence, Source] = {}
    reasons: dict[Sequence, str] = {}
    for sequence in Sequence:
        candidates = [path for path, role in roles.items() if role == sequence]
        if len(candidates) == 1:
            scans[sequence] = ImageFile(candidates[0])
        elif candidates:
            reasons[sequence] = f"it could be any of {', '.join(path.name for path in candidates)}."
        elif alike := [
            p.name for p, role in roles.items() if not role and described_sequence(image_stem(p) or "") == sequence
        ]:
            reasons[sequence] = f"{alike[0]} may be one."
    masks = [path for path, role in roles.items() if role == _SEG]
    seg = masks[0] if len(masks) == 1 else None
    others = tuple(
        Unused(ImageFile(path), f"one of several {role} files", sequence_called(role))
        if role
        else Unused(ImageFile(path), "its name is not that of a sequence")
        for path, role in roles.items()
        if role not in scans and path != seg
    )
    labels = next((known for start, known in _BRATS_CONVENTIONS.items() if re.match(start, name, re.IGNORECASE)), "")
    patient = re.match(r"sub-[a-zA-Z0-9]+(?=_ses-)|BraTS-[A-Z]+-\d+(?=-\d+$)", name)
    return Case(name, scans, seg, labels, {"patient": patient[0]} if patient else {}, reasons, others)
