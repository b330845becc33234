"""Auditing every volume of an input."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.forensics.thumbnail import thumbnail
from SlicerPrepAblation.io.dicom.history import identity_of
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.research.audit.cohort import Audited, duplicates
from SlicerPrepAblation.research.audit.evidence import evidence_picture, preview
from SlicerPrepAblation.research.audit.meanings import summary, unknowns
from SlicerPrepAblation.research.audit.report import audit_files, audit_row
from SlicerPrepAblation.research.audit.stripping import StrippingCheck
from SlicerPrepAblation.research.audit.volume import audit_volume
from SlicerPrepAblation.storage.output_folder import check_folder, write_files
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool, report_stage
from SlicerPrepAblation.workflows.runner import Failed, Runner, attempt


@dataclass(frozen=True)
class Audit:
    """A row for each volume, notices on what was found across them, and the user's files that were set aside."""

    rows: list[dict]
    notices: list[str]
    set_aside: list[Path]


@dataclass(frozen=True)
class _CaseAudit:
    """A case's volumes, and the pictures of their evidence by each volume's place in that list."""

    volumes: list[Audited]
    pictures: dict[int, bytes]


def audit(
    cases: list[Case], output: Path | None = None, on_progress: OnProgress = ignore, pool: Pool = THIS_PROCESS
) -> Audit:
    """Audit every volume of the cases. An `output` gets a report, a table, and a picture of each volume's evidence."""
    if output:
        check_folder(output)
    if not any(case.scans or case.others for case in cases):
        raise InputError("The input has no volume to audit. Give images, DICOM or a cohort table.")
    with tempfile.TemporaryDirectory() as scratch:
        drawn: dict[tuple[str, int], Path] = {}

        def move_pictures_to_disk(name: str, product: _CaseAudit | Failed) -> None:
            """Take a case's pictures out of memory, where a large cohort's would not fit."""
            while isinstance(product, _CaseAudit) and product.pictures:
                number, picture = product.pictures.popitem()
                drawn[name, number] = Path(scratch, str(len(drawn)))
                drawn[name, number].write_bytes(picture)

        work = partial(_audit_case, draws=output is not None)
        products = Runner(on_progress, pool).each("Auditing", work, cases, on_done=move_pictures_to_disk)
        volumes: list[tuple[Audited, str | None]] = []
        files: dict[str, Path] = {}
        for case, product in zip(cases, products.values(), strict=True):
            own = [Audited(case, None, "", problem=product.cause)] if isinstance(product, Failed) else product.volumes
            for number, volume in enumerate(own):
                name = f"evidence/{len(volumes) + 1:04}.png"
                files |= {name: drawn[case.name, number]} if (case.name, number) in drawn else {}
                volumes.append((volume, name if name in files else None))

        pairs = duplicates([volume for volume, _ in volumes])
        findings = [volume.findings for volume, _ in volumes if volume.findings]
        notices = [*map(str, pairs), *summary(findings), *unknowns(findings)]
        if failed := len(volumes) - len(findings):
            notices.append(f"{failed} of {len(volumes)} volumes could not be audited.")
        set_aside = (
            write_files(output, "audit", audit_files(volumes, pairs, notices, files)) if output and files else []
        )
    return Audit([audit_row(volume, picture, pairs) for volume, picture in volumes], notices, set_aside)


def _audit_case(case: Case, *, draws: bool) -> _CaseAudit:
    """Audit each of a case's volumes. One that fails stops no other."""
    sources = [*case.known_scans.items(), *((other.sequence, other.source) for other in case.others)]
    found, is_stripped = _CaseAudit([], {}), StrippingCheck()

    def audit_one(sequence: Sequence | None, source: Source) -> Audited:
        image = read_scan(source)
        scan = Scan(sequence or Sequence.T1, image)
        findings, traces = audit_volume(source, image, scan, is_stripped)
        small, middle = thumbnail(image, scan.background), preview(scan.image)
        volume = Audited(case, sequence, source.description, findings, small, identity_of(source), middle)
        if draws:
            found.pictures[len(found.volumes)] = evidence_picture(findings, traces)
        return volume

    for number, (sequence, source) in enumerate(sources):
        report_stage("", number / len(sources))
        if isinstance(volume := attempt(partial(audit_one, sequence, source)), Failed):
            volume = Audited(case, sequence, source.description, problem=volume.cause)
        found.volumes.append(volume)
    return found
