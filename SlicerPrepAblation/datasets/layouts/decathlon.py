"""Medical Segmentation Decathlon and nnU-Net data sets, whose `dataset.json` names the channels and labels."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import own_convention, segment_called
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.layouts.nnunet_labels import nnunet_labels
from SlicerPrepAblation.datasets.layouts.sidecars import read_json
from SlicerPrepAblation.io.volumes import ImageFile, Source, image_stem
from SlicerPrepAblation.storage.listing import visible

DESCRIPTION = "dataset.json"
_NO_SEQUENCE = r"(mri?|ct|image|channel|modality|zscore|nonorm|rescaleto01|rgbto01)\d*"


def image_folders(folder: Path) -> list[Path]:
    """The image folders of a data set, given its root or one of them. Any other folder has none."""
    folder = folder.resolve()
    if (folder / DESCRIPTION).is_file():
        return [path for path in visible(folder.glob("images*")) if path.is_dir()]
    return [folder] if folder.name.startswith("images") and (folder.parent / DESCRIPTION).is_file() else []


def find_decathlon_cases(folders: list[Path], scheme: LabelScheme | None) -> list[Case]:
    """Find the cases in a data set's image folders, with their masks and the convention in `dataset.json`."""
    description = read_json(folders[0].parent / DESCRIPTION)
    channels, labels = _channels(description), _label_map(description.get("labels"), scheme)
    with suppress(InputError):
        if scheme and nnunet_labels(description).scheme.segments == scheme.segments:
            labels = own_convention(scheme).name
    cases = []
    for folder in folders:
        mask_files = visible(folder.with_name(folder.name.replace("images", "labels", 1)).glob("*"))
        masks = {image_stem(path): path for path in mask_files}
        scans: dict[str, dict[Sequence, Source]] = defaultdict(dict)
        for path in visible(folder.iterdir()):
            if (stem := image_stem(path)) is None:
                continue
            numbered = re.fullmatch(r"(.+)_(\d{4})", stem)
            if numbered and stem not in masks and (numbered[1] in masks or numbered[2].startswith("000")):
                if sequence := channels.get(int(numbered[2])):
                    scans[numbered[1]][sequence] = ImageFile(path)
            else:
                scans[stem] = {s: ImageFile(path, number) for number, s in channels.items() if s}
        cases += [Case(name, own, masks.get(name), labels) for name, own in scans.items()]
    return cases


def _channels(description: dict) -> dict[int, Sequence | None]:
    names = description.get("channel_names") or description.get("modality")
    if isinstance(names, dict) and all(number.isdecimal() for number in names):
        channels = {int(number): channel_sequence(str(name)) for number, name in names.items()}
        known = [sequence for sequence in channels.values() if sequence]
        if known and len(set(known)) == len(known):
            return channels
    raise InputError(
        f"{DESCRIPTION} doesn't say which channel is which sequence. "
        f"Name them {', '.join(Sequence)} under 'channel_names', each once, or use a cohort table."
    )


def channel_sequence(name: str) -> Sequence | None:
    """A channel's sequence. nnU-Net also names channels after their kind or normalisation, which tells none."""
    try:
        return None if re.fullmatch(_NO_SEQUENCE, letters_of(name)) else Sequence(name)
    except ValueError:
        return None


def _label_map(labels: object, scheme: LabelScheme | None) -> str:
    """Turn the `labels` of `dataset.json` into a map such as `1=oedema`. It is empty if their names don't tell."""
    if not isinstance(labels, dict):
        return ""
    names: dict[str, str] = {}
    # nnU-Net may list nested regions. Each value then takes the name of the smallest one that holds it.
    for key, entry in sorted(labels.items(), key=lambda item: -len(item[1]) if isinstance(item[1], list) else -1):
        name, values = (entry, key) if key.isdecimal() else (key, entry)
        names |= {
            str(value).removesuffix(".0"): str(name) for value in (values if isinstance(values, list) else [values])
        }
    if scheme:  # A name that the scheme lacks then fails the mask. Going by its number could swap two segments.
        return " ".join(f"{value}={name}" for value, name in sorted(names.items()) if value != "0")
    try:
        meanings = {value: segment_called(name) for value, name in names.items() if value != "0"}
    except InputError:
        return ""
    return " ".join(f"{value}={segment.key if segment else 'ignore'}" for value, segment in sorted(meanings.items()))
