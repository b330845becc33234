"""Turning the files, folders and tables that a user names into cases."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_conventions import parse_convention
from SlicerPrepAblation.core.label_schemes import if_custom
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.addresses import AddressResolver, UnusableSource
from SlicerPrepAblation.datasets.cases import Case, UnusedVolume
from SlicerPrepAblation.datasets.cohort_table import read_cohort_table
from SlicerPrepAblation.datasets.layouts import decathlon
from SlicerPrepAblation.datasets.layouts.named_files import find_named_cases
from SlicerPrepAblation.io import archives
from SlicerPrepAblation.io.tables import TABLE_SUFFIXES
from SlicerPrepAblation.io.volumes import ImageFile, Source, image_stem, read_header
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.file_names import folder_name
from SlicerPrepAblation.storage.listing import files_meant_by, printable, visible


def find_cases(
    path: Path, labels: str = "", on_progress: OnProgress = ignore, scheme: LabelScheme | None = None
) -> list[Case]:
    """Find the cases of a cohort table or of a folder in any known layout.

    `labels` is the convention of the reference masks, for every case that a table states none for.
    If `scheme` is a custom one, label maps name its segments, and masks without a convention have its values.
    """
    scheme = if_custom(scheme)
    if labels:
        parse_convention(labels, scheme)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.suffix} tables can't be read. Save it as XLSX or CSV.")
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        cases = [replace(case, labels=case.labels or labels) for case in read_cohort_table(path)]
    else:
        cases = [replace(case, labels=labels or case.labels) for case in _search(path, on_progress, scheme)]
    if not cases:
        raise InputError(
            f"No images were found in {path}. Give a DICOM folder, a folder of NIfTI, NRRD or MetaImage files, "
            "or a cohort table as CSV or XLSX. Unpack any archive but a zip or tar file first."
        )
    seen: dict[str, Case] = {}
    for case in cases:
        if (twin := seen.setdefault(folder_name(case.name).casefold(), case)) is not case:
            raise InputError(f"Two cases are called '{twin.name}' and '{case.name}'. Give each its own name.")
    return [replace(case, scheme=scheme) for case in cases]


def _search(path: Path, on_progress: OnProgress, scheme: LabelScheme | None) -> list[Case]:
    """Find the cases in a folder, archive or file: a Decathlon data set, or else named images and DICOM studies."""
    if archives.is_archive(path):
        path = archives.unpacked(path)
        while len(inside := visible(path.iterdir())) == 1 and inside[0].is_dir():
            path = inside[0]
    if path.is_dir() and (folders := decathlon.image_folders(path)):
        return decathlon.find_decathlon_cases(folders, scheme)
    root, (files, failures) = path if path.is_dir() else path.parent, archives.contents(files_meant_by(path))
    images = [file for file in files if image_stem(file) is not None]
    cases = find_named_cases(
        root, [one for one in images if archives.original_path(one).is_relative_to(archives.original_path(root))]
    )
    if rest := [file for file in files if image_stem(file) is None]:
        from SlicerPrepAblation.datasets.dicom.folders import index_series  # noqa: PLC0415 (pydicom is slow to import)

        if studies := index_series(rest, on_progress).cases():
            cases = studies + [case for case in cases if case.scans or case.reasons]
    return cases + [_unopened(archive, cause) for archive, cause in failures.items()]


def _unopened(archive: Path, cause: str) -> Case:
    """Make a failing case of an archive that can't be unpacked, so that its patients are not left out unnoticed."""
    name = f"archive-{digest(str(archives.original_path(archive).resolve()))[:8]}"
    return Case(
        name,
        {},
        reasons=dict.fromkeys(Sequence, cause),
        others=(UnusedVolume(UnusableSource(archive, "", cause), cause),),
    )


def lone_file_case(path: Path, name: str = "") -> Case:
    """Make a case of the volumes of one image file, without telling which sequences they are."""
    with about(printable(path.name)):
        count = read_header(path)[1]
    volumes = tuple(UnusedVolume(ImageFile(path, n if count > 1 else None), "") for n in range(count))
    return Case(name or printable(image_stem(path) or path.name), {}, others=volumes)


def name_case(addresses: Mapping[Sequence, str], name: str = "", within: Case | None = None) -> Case:
    """Make a case from an address for each sequence, or replace those sequences of the case `within`.

    Within a DICOM study, a series' number is address enough. The default name comes from a digest of the
    paths: folders are often named after patients, and two patients must never share a result folder.
    """
    found = [*within.scans.values(), *(other.source for other in within.others)] if within else []
    resolver = AddressResolver(Path())

    def source(address: str) -> Source:
        numbered = [one for one in found if address.lstrip("#") in one.series_names]
        if address.lstrip("#").isdecimal() and len(numbered) != 1 and not Path(address).exists():
            raise InputError(f"No one series has the number {address}. 'prepablation scan INPUT' lists them.")
        return numbered[0] if len(numbered) == 1 else resolver.source(address)

    named = {sequence: source(address) for sequence, address in addresses.items()}
    if within is None:
        places = sorted(
            f"{archives.original_path(path).resolve()}#{part}"
            for path, part in (one.address() for one in named.values())
        )
        return Case(name or f"case-{digest(places)[:8]}", named)
    kept = {sequence: one for sequence, one in within.scans.items() if one not in named.values()}
    reasons = {s: why for s, why in within.reasons.items() if s in kept or s not in within.scans}
    scans = kept | named
    others = [UnusedVolume(one, "replaced by your choice", s) for s, one in within.scans.items()] + list(within.others)
    return replace(
        within,
        name=name or within.name,
        scans=scans,
        doubts=() if named.keys() >= within.scans.keys() else within.doubts,
        notes=tuple(note for note in within.notes if not any(one.description in note for one in named.values())),
        reasons=reasons
        | {s: within.reasons.get(s, "") if one == within.scans.get(s) else "your choice." for s, one in named.items()},
        others=tuple(other for other in others if other.source not in scans.values()),
    )
