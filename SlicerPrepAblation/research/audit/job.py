"""Auditing every volume of an input."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, cause_of
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.forensics.survey import Traces
from SlicerPrepAblation.forensics.thumbnail import thumbnail
from SlicerPrepAblation.io.dicom.history import identity_of
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.research.audit.cohort import Audited, duplicates
from SlicerPrepAblation.research.audit.evidence import evidence_picture, preview
from SlicerPrepAblation.research.audit.meanings import summary, unknowns
from SlicerPrepAblation.research.audit.report import audit_files, audit_row
from SlicerPrepAblation.research.audit.stripping import StrippingCheck
from SlicerPrepAblation.research.audit.volume import audit_volume
from SlicerPrepAblation.storage.report_folder import check_folder, write_files


@dataclass(frozen=True)
class Audit:
    """`notices` say what was found across the volumes, and what it means."""

    rows: list[dict]
    notices: list[str]
    set_aside: list[Path]


def audit(cases: list[Case], output: Path | None = None, on_progress: OnProgress = ignore) -> Audit:
    """With an `output`, there is a report, a table, and a picture of each volume's evidence."""
    if output:
        check_folder(output)
    if not any(case.scans or case.others for case in cases):
        raise InputError("The input has no volume to audit. Give images, DICOM or a cohort table.")
    volumes: list[tuple[Audited, str | None]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for volume, traces in _audited(cases, on_progress):
            picture = None
            if output and traces and volume.findings:
                picture = f"evidence/{len(volumes) + 1:04}.png"
                (Path(scratch) / Path(picture).name).write_bytes(evidence_picture(volume.findings, traces))
            volumes.append((volume, picture))

        def read(picture: str) -> bytes:
            return (Path(scratch) / Path(picture).name).read_bytes()

        twins = duplicates([volume for volume, _ in volumes])
        findings = [volume.findings for volume, _ in volumes if volume.findings]
        notices = [*map(str, twins), *summary(findings), *unknowns(findings)]
        if failed := len(volumes) - len(findings):
            notices.append(f"{failed} of {len(volumes)} volumes could not be audited.")
        set_aside = []
        if output and any(picture for _, picture in volumes):
            pictures = ((picture, read(picture)) for _, picture in volumes if picture)
            set_aside = write_files(
                output, "audit", itertools.chain(pictures, audit_files(volumes, twins, notices, read).items())
            )
    return Audit([audit_row(volume, twins) | {"picture": picture} for volume, picture in volumes], notices, set_aside)


def _audited(cases: list[Case], on_progress: OnProgress) -> Iterator[tuple[Audited, Traces | None]]:
    for done, case in enumerate(cases):
        sources = [*case.scans.items(), *((other.sequence, other.source) for other in case.others)]
        is_stripped = StrippingCheck()
        for number, (sequence, source) in enumerate(sources):
            on_progress(Progress("Auditing", done, len(cases), case.name, share_done=number / len(sources)))
            try:
                image = read_scan(source)
                scan = Scan(sequence or Sequence.T1, image)
                findings, traces = audit_volume(source, image, scan, is_stripped)
                small, picture = thumbnail(image, scan.background), preview(scan.image)
                yield Audited(case, sequence, source.description, findings, small, identity_of(source), picture), traces
            except Exception as error:
                yield Audited(case, sequence, source.description, problem=cause_of(error)), None
