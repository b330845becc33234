"""Cases whose files' names, folders or sidecars say what each image is."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, sequence_called
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.layouts import bids, public_sets
from SlicerPrepAblation.datasets.layouts.file_choice import case_of
from SlicerPrepAblation.datasets.layouts.names import (
    PROCESSING,
    SEPARATORS,
    MaskCertainty,
    ParsedName,
    is_word,
    names_a_visit,
    read_names,
    without_ending,
)
from SlicerPrepAblation.datasets.layouts.series_numbers import read_numbered, without_series_numbers
from SlicerPrepAblation.datasets.layouts.sidecars import read_converted
from SlicerPrepAblation.datasets.patients import patient_in
from SlicerPrepAblation.io import archives
from SlicerPrepAblation.io.volumes import image_stem, read_header
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.listing import printable

_ANY_IMAGE = r"image|img|volume|vol|data|scan|mri?|nifti|output"
_SERIES_FOLDER = r"(series|se)[-_ ]?\d+"
_STAGE_FOLDER = rf"({PROCESSING}|pre|images?|nifti)([-_ ]data)?"
# The scan that a mask was drawn on, as the end of its owner. `t1_seg` is FSL's map of tissues.
_DRAWN_ON = r"flair|t2w?|t1w?(ce?|gd)"

Files = dict[Path, ParsedName]


class _CaseKey(NamedTuple):
    """What tells a case from the others: its folder's path from the root, and its names' `owner` and `rest`."""

    place: tuple[str, ...]
    owner: str
    rest: str = ""


def find_named_cases(root: Path, images: list[Path]) -> list[Case]:
    """Make a case of each folder of images, or of each name in a folder that has images of its own."""
    by_place: dict[tuple[str, ...], Files] = defaultdict(dict)
    folders = _image_folders(root, images)
    places = without_series_numbers([archives.place_of(folder, root) for folder in folders])
    for place, paths in zip(places, folders.values(), strict=True):
        case_place, parsed_names = _out_of_role_folder(place, _read_folder(paths))
        by_place[case_place] |= parsed_names
    groups = {
        _CaseKey(place, owner, rest): own
        for place, found in by_place.items()
        for owner, owned in _by_owner(found, place[-1] if place else root.name).items()
        for rest, own in _by_ending(owned).items()
    }
    _attach_stray_masks(groups)
    _attach_other_images(groups)

    def own_name(key: _CaseKey) -> str:
        return "" if not key.owner and names_a_visit(key.rest) else "_".join(filter(None, key[1:]))

    uses = Counter(map(own_name, groups))
    stages = Counter(key._replace(place=key.place[:-1]) for key in groups if _is_a_stage(key))
    cases = []
    for key, own in groups.items():
        name = own_name(key)
        if not name or uses[name] > 1:
            name = "_".join(filter(None, (*(key.place or [root.resolve().name]), *key[1:])))
        case = case_of(printable(name), own)
        if names_a_visit(key.rest) and (_CaseKey(*key[:2]) in groups or not key.rest.isdecimal()):
            case = replace(case, columns={"patient": case.name.removesuffix(f"_{key.rest}")})
        elif _is_a_stage(key) and stages[key._replace(place=key.place[:-1])] > 1:
            patient = "_".join(filter(None, (*(key.place[:-1] or [root.resolve().name]), *key[1:])))
            case = replace(case, columns={"patient": patient_in(printable(patient))})
        cases.append(case)
    return cases


def _is_a_stage(key: _CaseKey) -> bool:
    """Whether a case's folder is named after a stage of processing, such as `raw` or `preprocessed`."""
    return bool(key.place) and is_word(key.place[-1], _STAGE_FOLDER)


def _image_folders(root: Path, files: list[Path]) -> dict[Path, list[Path]]:
    is_bids = (root / bids.DESCRIPTION).is_file()
    folders = defaultdict(list)
    for path in files:
        parts = archives.place_of(path, root)
        is_wanted = bids.is_wanted(parts) if is_bids else not any(map(public_sets.is_side_folder, parts))
        if is_wanted:
            folders[path.parent].append(path)
    return folders


def _read_folder(paths: list[Path]) -> Files:
    stems = [public_sets.plain_name(image_stem(path) or "") for path in paths]
    parsed_names = dict(zip(paths, read_names(stems), strict=True))
    of_bids = {path: parsed for path in paths if (parsed := bids.read_name(path))}
    parsed_names |= read_converted({path: one for path, one in parsed_names.items() if path not in of_bids}) | of_bids
    parsed_names |= read_numbered(parsed_names)
    if (paths[0].parent / file_names.PREPROCESSING).is_file():
        earlier = set(map(file_names.before, Sequence))
        parsed_names |= {path: ParsedName(kind="a scan before preprocessing") for path in paths if path.name in earlier}
    return parsed_names


def _out_of_role_folder(parts: tuple[str, ...], parsed_names: Files) -> tuple[tuple[str, ...], Files]:
    """Remove a folder such as `FLAIR` or `masks` from a case's path, and apply its name to its files."""
    roles = {_role(one) for one in parsed_names.values()} - {None}
    numbers = {one.candidate.number for one in parsed_names.values() if one.candidate}
    for depth in reversed(range(len(parts))):
        name, is_last = parts[depth], depth == len(parts) - 1
        (folder,) = read_names([public_sets.plain_name(image_stem(Path(name)) or name)])
        said = "_".join(filter(None, (folder.owner, folder.rest)))
        if len(numbers) == 1 and (folder.sequence or folder.kind or is_word(name, _SERIES_FOLDER)):
            kept = re.sub(rf"(?<![^\W_])0*{min(numbers)}(?![^\W_])", "", said).strip(SEPARATORS)
            return (*parts[:depth], *filter(None, [kept]), *parts[depth + 1 :]), parsed_names
        is_own = len(parsed_names) == 1 and is_last
        if _role(folder) is None or not roles <= {_role(folder)}:
            continue
        if not roles and not (is_own or (not said and (is_last or folder.mask is None))):
            continue
        moved = {path: _in_role_folder(path, one, folder, is_own=is_own) for path, one in parsed_names.items()}
        # What else the folder's name says still keeps its patients apart from others.
        kept = "" if all((one.owner, one.rest) == (folder.owner, folder.rest) for one in moved.values()) else said
        return (*parts[:depth], *filter(None, [kept]), *parts[depth + 1 :]), moved
    return parts, parsed_names


def _role(parsed: ParsedName) -> str | None:
    return "mask" if parsed.mask is not None else parsed.sequence


def _in_role_folder(path: Path, own: ParsedName, folder: ParsedName, *, is_own: bool) -> ParsedName:
    """What a file is, given that its folder is named after a sequence or after masks."""
    stem = image_stem(path) or ""
    if own.candidate or own.kind:
        return own
    if is_own and image_stem(path.parent) is not None:  # As on Kaggle, where the file inside may have any name.
        return folder
    if _role(own):
        return own if own.owner or not is_own else replace(own, owner=folder.owner, rest=own.rest or folder.rest)
    if re.search(r"(?i)mask|brain$", stem) and folder.mask is None:
        return own
    return folder if is_word(stem, _ANY_IMAGE) or folder.owner else replace(folder, owner=stem)


def _by_owner(found: Files, folder_name: str) -> dict[str, Files]:
    """Group a folder's files by whose they are. If it has only one patient's scans, all its images are theirs."""
    owners = {parsed.owner for parsed in found.values() if parsed.is_scan}
    aliases = {without_ending(owner, PROCESSING): owner for owner in owners} | {owner: owner for owner in owners}
    groups: dict[str, Files] = defaultdict(dict)
    for path, parsed in found.items():
        is_stray_mask = parsed.mask is not None and parsed.owner not in aliases
        own = _with_scans_owner(path, parsed, aliases, folder_name) if is_stray_mask else parsed
        prefixes = [one for one in _prefixes(path.name) if one in owners]
        has_no_owner = own.kind or (own.mask is not None and not own.owner and not own.rest)
        if own.owner in aliases:
            groups[aliases[own.owner]][path] = own
        elif prefixes or len(owners) == 1 or (owners and has_no_owner):
            if prefixes and own == ParsedName():  # Such as `p1_post` beside `p1_flair`.
                (own,) = read_names([(image_stem(path) or "").removeprefix(max(prefixes)).lstrip(SEPARATORS)])
            groups[max(prefixes) if prefixes else min(owners)][path] = own.as_unrelated()
        elif own.owner.casefold().endswith("brain") and own.mask == MaskCertainty.ANY_MASK:
            groups[without_ending(own.owner, "brain")][path] = ParsedName(kind="a brain mask")
        else:
            groups[own.owner][path] = own
    return groups


def _with_scans_owner(path: Path, mask: ParsedName, aliases: dict[str, str], folder_name: str) -> ParsedName:
    """Give a mask the owner of its folder's scans, if it is theirs although it is named otherwise."""
    if (whose := without_ending(mask.owner, _DRAWN_ON)) in aliases:
        return replace(mask, owner=whose, sequence=sequence_called(mask.owner.removeprefix(whose)))
    owners = set(aliases.values())
    is_odd_one = owners == {folder_name} and public_sets.is_misnamed_mask(path.name, folder_name)
    return replace(mask, owner=min(owners)) if len(owners) == 1 and (not mask.owner or is_odd_one) else mask


def _prefixes(name: str) -> list[str]:
    """The beginnings of a name that end at a separator."""
    return [name[:end] for end, letter in enumerate(name) if letter in SEPARATORS]


def _by_ending(files: Files) -> dict[str, Files]:
    """Group files by an ending such as `_2`, which makes a case of its own if they repeat the others' sequences."""
    sequences: dict[str, set[Sequence | None]] = defaultdict(set)
    for parsed in files.values():
        if parsed.is_scan:
            sequences[parsed.rest].add(parsed.sequence)
    uses = Counter(sequence for own in sequences.values() for sequence in own)
    has_mask = {parsed.rest for parsed in files.values() if parsed.mask is not None}

    def is_case(rest: str) -> bool:
        own = sequences.get(rest, set())
        if len(own) > 1 or (own and rest in has_mask):
            return len(sequences) == 1 or any(uses[sequence] > 1 for sequence in own)
        is_numbered = names_a_visit(rest) or any(map(str.isdecimal, rest))
        return is_numbered and len(sequences) > 1 and set(uses) == own

    groups: dict[str, Files] = defaultdict(dict)
    for path, parsed in files.items():
        if parsed.rest and is_case(parsed.rest):
            groups[parsed.rest][path] = replace(parsed, rest="")
        else:
            groups[""][path] = parsed
    if len(groups) > 1 and not any(parsed.is_scan for parsed in groups.get("", {}).values()):
        unclaimed = groups.pop("", {})
        for own in groups.values():
            own.update(unclaimed if len(groups) == 1 else {p: one.as_unrelated() for p, one in unclaimed.items()})
    return groups


def _attach_stray_masks(groups: dict[_CaseKey, Files]) -> None:
    """Give masks that lie in a folder without scans to the nearest cases of their name, if they are on their grid."""
    with_scans = defaultdict(list)
    for key, own in groups.items():
        if any(parsed.is_scan for parsed in own.values()):
            with_scans[key.owner].append(key)
    for key, own in list(groups.items()):
        masks = {path: parsed for path, parsed in own.items() if parsed.mask is not None}
        if not masks or any(parsed.is_scan for parsed in own.values()):
            continue
        near = {
            other: len(os.path.commonprefix([key.place, other.place]))  # noqa: RUF071 (of tuples)
            for other in with_scans[key.owner]
            if key.owner or (other.place[:-1] == key.place and _is_a_stage(other))
        }
        nearest = max(near.values(), default=0)
        matches = [o for o, depth in near.items() if depth == nearest and _share_a_grid(masks, groups[o])]
        for other in matches:
            groups[other] = groups[other] | own
        if matches:
            del groups[key]


def _attach_other_images(groups: dict[_CaseKey, Files]) -> None:
    """Maps, brain masks and the like are no case of their own, in a case's subfolder or under a case's name."""
    named = {key.owner: key for key, own in groups.items() if any(parsed.is_scan for parsed in own.values())}
    for key, own in list(groups.items()):
        parent = key._replace(place=key.place[:-1])
        if key.place[:-1] and parent in groups and all(parsed.kind for parsed in own.values()):
            groups[parent] = groups[parent] | groups.pop(key)
        elif all(parsed.kind or parsed.mask == MaskCertainty.ANY_MASK for parsed in own.values()):
            owners = {path: max(set(_prefixes(path.name)) & named.keys(), default="") for path in own}
            if all(owners.values()):
                for path, parsed in groups.pop(key).items():
                    groups[named[owners[path]]] = groups[named[owners[path]]] | {path: parsed.as_unrelated()}


def _share_a_grid(masks: Files, others: Files) -> bool:
    try:
        grids = [read_header(path)[0] for path in masks]
        scans = (read_header(path)[0] for path, parsed in others.items() if parsed.is_scan)
        return any(scan.coincides_with(grid) for scan in scans for grid in grids)
    except InputError:
        return False
