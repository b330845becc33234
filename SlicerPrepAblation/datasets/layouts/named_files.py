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
    Reading,
    Standing,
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
from SlicerPrepAblation.storage.files import printable

_ANY_IMAGE = r"image|img|volume|vol|data|scan|mri?|nifti|output"
_SERIES_FOLDER = r"(series|se)[-_ ]?\d+"
_STAGE_FOLDER = rf"({PROCESSING}|pre|images?|nifti)([-_ ]data)?"
# The scan that a mask was drawn on, as the end of its owner. `t1_seg` is FSL's map of tissues.
_DRAWN_ON = r"flair|t2w?|t1w?(ce?|gd)"

Files = dict[Path, Reading]


class _Key(NamedTuple):
    """What tells a case from the others. `home` is the path of its folder from the root."""

    home: tuple[str, ...]
    owner: str
    rest: str = ""


def find_named_cases(root: Path, images: list[Path]) -> list[Case]:
    """A case for each folder of images, or for each name in it that has images of its own."""
    homes: dict[tuple[str, ...], Files] = defaultdict(dict)
    folders = _image_folders(root, images)
    places = without_series_numbers([archives.place_of(folder, root) for folder in folders])
    for place, paths in zip(places, folders.values(), strict=True):
        home, readings = _out_of_role_folder(place, _read_folder(paths))
        homes[home] |= readings
    groups = {
        _Key(home, owner, rest): own
        for home, found in homes.items()
        for owner, owned in _by_owner(found, home[-1] if home else root.name).items()
        for rest, own in _by_rest(owned).items()
    }
    _bring_masks_home(groups)
    _bring_other_kinds_home(groups)

    def own_name(key: _Key) -> str:
        return "" if not key.owner and names_a_visit(key.rest) else "_".join(filter(None, key[1:]))

    uses = Counter(map(own_name, groups))
    stages = Counter(key._replace(home=key.home[:-1]) for key in groups if _is_a_stage(key))
    cases = []
    for key, own in groups.items():
        name = own_name(key)
        if not name or uses[name] > 1:
            name = "_".join(filter(None, (*(key.home or [root.resolve().name]), *key[1:])))
        case = case_of(printable(name), own)
        if names_a_visit(key.rest) and (_Key(*key[:2]) in groups or not key.rest.isdecimal()):
            case = replace(case, columns={"patient": case.name.removesuffix(f"_{key.rest}")})
        elif _is_a_stage(key) and stages[key._replace(home=key.home[:-1])] > 1:
            patient = "_".join(filter(None, (*(key.home[:-1] or [root.resolve().name]), *key[1:])))
            case = replace(case, columns={"patient": patient_in(printable(patient))})
        cases.append(case)
    return cases


def _is_a_stage(key: _Key) -> bool:
    """Whether its folder is one such as `raw` or `preprocessed`."""
    return bool(key.home) and is_word(key.home[-1], _STAGE_FOLDER)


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
    readings = dict(zip(paths, read_names(stems), strict=True))
    of_bids = {path: reading for path in paths if (reading := bids.read_name(path))}
    readings |= read_converted({path: one for path, one in readings.items() if path not in of_bids}) | of_bids
    readings |= read_numbered(readings)
    if (paths[0].parent / file_names.PREPROCESSING).is_file():
        earlier = set(map(file_names.before, Sequence))
        readings |= {path: Reading(kind="a scan before preprocessing") for path in paths if path.name in earlier}
    return readings


def _out_of_role_folder(parts: tuple[str, ...], readings: Files) -> tuple[tuple[str, ...], Files]:
    """A folder that is named after the sequence or the masks in it belongs to no case's path."""
    roles = {_role(one) for one in readings.values()} - {None}
    numbers = {one.candidate.number for one in readings.values() if one.candidate}
    for depth in reversed(range(len(parts))):
        name, is_last = parts[depth], depth == len(parts) - 1
        (folder,) = read_names([public_sets.plain_name(image_stem(Path(name)) or name)])
        said = "_".join(filter(None, (folder.owner, folder.rest)))
        if len(numbers) == 1 and (folder.sequence or folder.kind or is_word(name, _SERIES_FOLDER)):
            kept = re.sub(rf"(?<![^\W_])0*{min(numbers)}(?![^\W_])", "", said).strip(SEPARATORS)
            return (*parts[:depth], *filter(None, [kept]), *parts[depth + 1 :]), readings
        is_own = len(readings) == 1 and is_last
        if _role(folder) is None or not roles <= {_role(folder)}:
            continue
        if not roles and not (is_own or (not said and (is_last or folder.mask is None))):
            continue
        moved = {path: _in_role_folder(path, one, folder, is_own=is_own) for path, one in readings.items()}
        # What else the folder's name says still keeps its patients apart from others.
        kept = "" if all((one.owner, one.rest) == (folder.owner, folder.rest) for one in moved.values()) else said
        return (*parts[:depth], *filter(None, [kept]), *parts[depth + 1 :]), moved
    return parts, readings


def _role(reading: Reading) -> str | None:
    return "mask" if reading.mask is not None else reading.sequence


def _in_role_folder(path: Path, own: Reading, folder: Reading, *, is_own: bool) -> Reading:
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
    """In a folder with one patient's scans, every other image is that patient's too."""
    owners = {reading.owner for reading in found.values() if reading.is_scan}
    aliases = {without_ending(owner, PROCESSING): owner for owner in owners} | {owner: owner for owner in owners}
    groups: dict[str, Files] = defaultdict(dict)
    for path, reading in found.items():
        own = (
            reading
            if reading.mask is None or reading.owner in aliases
            else _claimed(path, reading, aliases, folder_name)
        )
        heads = [one for one in _heads(path.name) if one in owners]
        is_nobodys = own.kind or (own.mask is not None and not own.owner and not own.rest)
        if own.owner in aliases:
            groups[aliases[own.owner]][path] = own
        elif heads or len(owners) == 1 or (owners and is_nobodys):
            if heads and own == Reading():  # Such as `p1_post` beside `p1_flair`.
                (own,) = read_names([(image_stem(path) or "").removeprefix(max(heads)).lstrip(SEPARATORS)])
            groups[max(heads) if heads else min(owners)][path] = own.as_stranger()
        elif own.owner.casefold().endswith("brain") and own.mask == Standing.ANY_MASK:
            groups[without_ending(own.owner, "brain")][path] = Reading(kind="a brain mask")
        else:
            groups[own.owner][path] = own
    return groups


def _claimed(path: Path, mask: Reading, aliases: dict[str, str], folder_name: str) -> Reading:
    """A mask that is not named just as a folder's scans are, with their owner if it is theirs all the same."""
    if (whose := without_ending(mask.owner, _DRAWN_ON)) in aliases:
        return replace(mask, owner=whose, sequence=sequence_called(mask.owner.removeprefix(whose)))
    owners = set(aliases.values())
    is_odd_one = owners == {folder_name} and public_sets.is_misnamed_mask(path.name, folder_name)
    return replace(mask, owner=min(owners)) if len(owners) == 1 and (not mask.owner or is_odd_one) else mask


def _heads(name: str) -> list[str]:
    return [name[:end] for end, letter in enumerate(name) if letter in SEPARATORS]


def _by_rest(files: Files) -> dict[str, Files]:
    """Files that share an ending, such as `_2`, are a case of their own if they repeat the others' sequences."""
    sequences: dict[str, set[Sequence | None]] = defaultdict(set)
    for reading in files.values():
        if reading.is_scan:
            sequences[reading.rest].add(reading.sequence)
    uses = Counter(sequence for own in sequences.values() for sequence in own)
    has_mask = {reading.rest for reading in files.values() if reading.mask is not None}

    def is_case(rest: str) -> bool:
        own = sequences.get(rest, set())
        if len(own) > 1 or (own and rest in has_mask):
            return len(sequences) == 1 or any(uses[sequence] > 1 for sequence in own)
        is_numbered = names_a_visit(rest) or any(map(str.isdecimal, rest))
        return is_numbered and len(sequences) > 1 and set(uses) == own

    groups: dict[str, Files] = defaultdict(dict)
    for path, reading in files.items():
        if reading.rest and is_case(reading.rest):
            groups[reading.rest][path] = replace(reading, rest="")
        else:
            groups[""][path] = reading
    if len(groups) > 1 and not any(reading.is_scan for reading in groups.get("", {}).values()):
        unclaimed = groups.pop("", {})
        for own in groups.values():
            own.update(unclaimed if len(groups) == 1 else {p: one.as_stranger() for p, one in unclaimed.items()})
    return groups


def _bring_masks_home(groups: dict[_Key, Files]) -> None:
    """Give masks that lie in a folder without scans to the nearest cases of their name, if they are on their grid."""
    with_scans = defaultdict(list)
    for key, own in groups.items():
        if any(reading.is_scan for reading in own.values()):
            with_scans[key.owner].append(key)
    for key, own in list(groups.items()):
        masks = {path: reading for path, reading in own.items() if reading.mask is not None}
        if not masks or any(reading.is_scan for reading in own.values()):
            continue
        near = {
            other: len(os.path.commonprefix([key.home, other.home]))  # noqa: RUF071 (of tuples)
            for other in with_scans[key.owner]
            if key.owner or (other.home[:-1] == key.home and _is_a_stage(other))
        }
        nearest = max(near.values(), default=0)
        takers = [o for o, depth in near.items() if depth == nearest and _share_a_grid(masks, groups[o])]
        for other in takers:
            groups[other] = groups[other] | own
        if takers:
            del groups[key]


def _bring_other_kinds_home(groups: dict[_Key, Files]) -> None:
    """Maps, brain masks and the like are no case of their own, in a case's subfolder or under a case's name."""
    named = {key.owner: key for key, own in groups.items() if any(reading.is_scan for reading in own.values())}
    for key, own in list(groups.items()):
        parent = key._replace(home=key.home[:-1])
        if key.home[:-1] and parent in groups and all(reading.kind for reading in own.values()):
            groups[parent] = groups[parent] | groups.pop(key)
        elif all(reading.kind or reading.mask == Standing.ANY_MASK for reading in own.values()):
            owners = {path: max(set(_heads(path.name)) & named.keys(), default="") for path in own}
            if all(owners.values()):
                for path, reading in groups.pop(key).items():
                    groups[named[owners[path]]] = groups[named[owners[path]]] | {path: reading.as_stranger()}


def _share_a_grid(masks: Files, others: Files) -> bool:
    try:
        grids = [read_header(path)[0] for path in masks]
        scans = (read_header(path)[0] for path, reading in others.items() if reading.is_scan)
        return any(scan.coincides_with(grid) for scan in scans for grid in grids)
    except InputError:
        return False
