"""The page and the table of an audit."""

from collections.abc import Iterator
from pathlib import Path

from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.reports.pages import data_url, render_page
from SlicerPrepAblation.research.audit.cohort import Audited, Duplicate, spreads
from SlicerPrepAblation.research.audit.meanings import MEANINGS
from SlicerPrepAblation.research.audit.volume import Findings
from SlicerPrepAblation.storage.file_names import AUDIT_TABLE, REPORT

MAX_SHOWN = 12


def audit_row(volume: Audited, picture: str | None, duplicates: list[Duplicate]) -> dict:
    """Return a volume's findings, and the name of its picture, as a row of JSON values."""
    found = volume.findings.model_dump(mode="json") if volume.findings else dict.fromkeys(Findings.model_fields)
    pairs = [(one.first, one.second) for one in duplicates]
    others = [other for pair in pairs if volume.case.name in pair for other in pair if other != volume.case.name]
    named = {"case": volume.case.name, "sequence": volume.sequence, "description": volume.description}
    return named | found | {"duplicate_of": others, "problem": volume.problem, "picture": picture}


def audit_files(
    volumes: list[tuple[Audited, str | None]], duplicates: list[Duplicate], notices: list[str], drawn: dict[str, Path]
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of every picture, of the report and of the table.

    Each volume comes with the name of its picture, and `drawn` says where that lies for now.
    """
    pictured = [(volume, picture, volume.findings) for volume, picture in volumes if picture and volume.findings]
    kinds = {tuple(findings.answers.values()): (volume, picture) for volume, picture, findings in reversed(pictured)}
    shown = [one[:2] for one in pictured] if len(pictured) <= MAX_SHOWN else list(kinds.values())[:MAX_SHOWN]
    page = render_page(
        "audit.html",
        volumes=volumes,
        shown=[(volume, data_url(drawn[picture].read_bytes())) for volume, picture in shown],
        notices=notices,
        duplicates=duplicates[:MAX_SHOWN],
        previews=_previews([volume for volume, _ in volumes], duplicates[:MAX_SHOWN]),
        cases=len({volume.case.name for volume, _ in volumes}),
        spreads=spreads([volume for volume, _ in volumes]),
        meanings=MEANINGS,
    )
    rows = [_flat(audit_row(volume, picture, duplicates)) for volume, picture in volumes]
    yield from ((name, path.read_bytes()) for name, path in drawn.items())
    yield from {REPORT: page.encode(), AUDIT_TABLE: table_bytes(list(rows[0]), rows)}.items()


def _previews(volumes: list[Audited], duplicates: list[Duplicate]) -> dict[str, list[str]]:
    names = {name for one in duplicates for name in (one.first, one.second)}
    return {name: [data_url(v.preview) for v in volumes if v.case.name == name and v.preview][:4] for name in names}


def _flat(row: dict) -> dict:
    flat: dict[str, object] = {}
    for name, value in row.items():
        if name in ("shape", "spacing_mm", "zero_padding", "true_spacing_mm"):
            flat |= {f"{name}_{axis}": one for axis, one in zip("ijk", value or [None] * 3, strict=True)}
        else:
            flat[name] = value
    return flat | {
        "evidence": " ".join((row["evidence"] or {}).values()),
        "duplicate_of": ", ".join(row["duplicate_of"]),
    }
