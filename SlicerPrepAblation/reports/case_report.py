"""The report on a segmented case: findings on the first page, a montage and technical detail on the second."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import (
    FLAIR_ABNORMALITY,
    NON_ENHANCING_MASS,
    T2_ABNORMALITY,
    TC,
    UNDIVIDED_CORE,
)
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation.measurements import Lesion
from SlicerPrepAblation.evaluation.place import Place
from SlicerPrepAblation.evaluation.rano import MAX_TARGETS
from SlicerPrepAblation.reports import findings
from SlicerPrepAblation.reports.case_details import technical_details
from SlicerPrepAblation.reports.case_pictures import LISTED_ENHANCING_PARTS, Pictures
from SlicerPrepAblation.reports.document import (
    Block,
    Cell,
    Columns,
    Document,
    Field,
    Gallery,
    Heading,
    Notices,
    PageBreak,
    Paragraph,
    Table,
    Title,
)
from SlicerPrepAblation.reports.findings import millilitres
from SlicerPrepAblation.reports.slices import Colour
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.warnings import ranked_warnings

MAX_NAME_LENGTH, MAX_COMMENT_LENGTH, MAX_COMMENT_LINES = 200, 1000, 12
NO_SLICES = "This result has kept no scans, so no slices are shown. Run report or export with --series to add them."
# A table of more lesions than this follows the pictures, in narrow columns.
_SHORT_TABLE = 6
_NONE = "\N{EN DASH}"
_MASSES = (FLAIR_ABNORMALITY, T2_ABNORMALITY, NON_ENHANCING_MASS)


@dataclass(frozen=True)
class Identity:
    """Who the patient is, as a report shows it."""

    name: str = ""
    patient_id: str = ""
    birth_date: str = ""


@dataclass(frozen=True)
class Reading:
    """The name and the comment of the person who read the case."""

    reader: str = ""
    comment: str = ""

    def __post_init__(self) -> None:
        if len(self.reader) > MAX_NAME_LENGTH or len(self.reader.splitlines()) > 1:
            raise InputError(
                f"The reader's name is past the limit of one line of {MAX_NAME_LENGTH} characters. Shorten it."
            )
        if len(self.comment) > MAX_COMMENT_LENGTH or len(self.comment.splitlines()) > MAX_COMMENT_LINES:
            raise InputError(
                f"The comment is past the limit of {MAX_COMMENT_LENGTH} characters in {MAX_COMMENT_LINES} lines. "
                "Shorten it."
            )


def case_report(
    result: Result,
    mask: Mask,
    pictures: Pictures,
    identity: Identity | None = None,
    reading: Reading | None = None,
    numbers: Sequence[int] | None = None,
) -> Document:
    """Describe a case's report. Without an `identity` it names only the case. `numbers` are those of its lesions."""
    lesions, warnings, reading = findings.by_number(result, numbers), ranked_warnings(result), reading or Reading()
    notices = ["Synthetic study. These images were drawn by a program and show no patient."] * result.synthetic
    notices += warnings.clinical
    is_short, table = len(lesions) <= _SHORT_TABLE, list(_lesion_table(result, lesions))
    blocks: list[Block] = [
        title := _title(result, identity),
        Paragraph(findings.findings_sentence(result, numbers), "lead"),
        Paragraph(f"{_origin(result, mask, reading)} For research only; not a medical device."),
        *([Notices(notices, "Marked for review" * result.needs_review)] if notices else []),
        *(_volumes(result, mask) if mask.labels.any() else ()),
        *table * is_short,
        *_rano_table(result, lesions),
        *_pictures(pictures),
        *table * (not is_short),
        Columns([[Field("Read by", reading.reader, lines=2)], [Field("Comment", reading.comment, lines=2)]], (1, 2)),
    ]
    if pictures.montage and mask.labels.any():
        blocks += [
            PageBreak(),
            Heading("Whole extent", "Slices from one end of the mask to the other."),
            Gallery(pictures.montage, 5),
        ]
    elif pictures.montage:
        blocks.append(PageBreak())
    if pictures.enhancing:
        blocks += [
            Heading("Enhancing tumour", "Each listed part, and slices through the rest."),
            Gallery(pictures.enhancing, 5),
        ]
    blocks += technical_details(result, pictures, warnings.technical)
    return Document(f"{title.text}: segmentation report", blocks)


def _title(result: Result, identity: Identity | None) -> Title:
    date = result.visit.date if result.visit else None
    details = [("ID", identity.patient_id), ("Born", identity.birth_date)] if identity else []
    details = [(label, text) for label, text in details if text]
    details += [("Study date", date.isoformat() if date else "not recorded")]
    details += [("MRI", ", ".join(sequence.name for sequence in result.inputs))]
    name = identity.name if identity else ""
    return Title(name or result.case, details + [("Case", result.case)] * bool(name))


def _origin(result: Result, mask: Mask, reading: Reading) -> str:
    """Say who made the mask."""
    if correction := result.correction:
        region = result.scheme.regions[1 if result.is_only_core else 0]
        added, removed = (
            millilitres(voxels[region.key] * mask.grid.voxel_ml)
            for voxels in (correction.voxels_added, correction.voxels_removed)
        )
        how = f", by {len(correction.clicks)} click{'s' * (len(correction.clicks) > 1)}" * bool(correction.clicks)
        return (
            f"Correction {correction.number} of an automatic segmentation{how} "
            f"({region.name.lower()}: {added} mL added, {removed} mL removed)."
        )
    confidence = "" if result.confidence is None else f" The model's confidence is {result.confidence:.2f}."
    return f"Not {'corrected' if reading.reader else 'reviewed'} by a person.{confidence}"


def _volumes(result: Result, mask: Mask) -> Iterator[Block]:
    """The volume of each region and segment, with the key to the colours, and the counts of listed lesions."""
    is_bound, scheme = bool(result.lower_bounds), result.scheme
    colours: dict[tuple, Colour] = {(segment.key,): segment.colour for segment in scheme.segments}
    is_simple = [(one.name, one.segments) for one in scheme.regions] == [
        (one.name, (one.key,)) for one in scheme.segments
    ]
    regions = [
        [
            Cell(one.name, colour=colours[one.segments] if is_simple else None),
            Cell(millilitres(volume_ml, is_bound), True),
        ]
        for one, volume_ml in zip(scheme.regions, result.volumes_ml.values(), strict=True)
    ]
    tables = [Table(("Region", "Volume, mL"), regions, "lr")]
    if not is_simple:
        segments = []
        for one in mask.segments(result.inputs):
            name = one.name + ", outside the core" * bool(one in _MASSES and result.volumes_ml[TC])
            volume_ml = result.volumes_ml[TC] if one == UNDIVIDED_CORE else result.segment_volumes_ml[one.key]
            segments.append([Cell(name, colour=one.colour), Cell(millilitres(volume_ml, is_bound))])
        tables.append(Table(("Segment", "Volume, mL"), segments, "lr"))
    if scheme.lists_lesions and any((counts := findings.counted_by_zone(result))[zone] for zone in findings.ZONES):
        row: list[str | Cell] = [
            f"Lesions ≥ {findings.COUNTED_MM} mm",
            *(Cell(str(counts[zone]), True) for zone in findings.ZONES),
        ]
        tables.append(Table(("", *(zone.capitalize() for zone in findings.ZONES)), [row], "lrrrr"))
    yield Columns([[table] for table in tables], [len(table.header) for table in tables])


def _lesion_table(result: Result, lesions: dict[int, Lesion]) -> Iterator[Block]:
    if not lesions:
        return
    is_short, has_places = len(lesions) <= _SHORT_TABLE, any(lesion.place for lesion in lesions.values())
    has_zones = has_places and result.scheme.lists_lesions
    rows = []
    for number, lesion in sorted(lesions.items()):
        at_least, place = "≥ " * lesion.is_lower_bound, lesion.place
        row = [
            str(number),
            *[_place(place, is_whole=is_short)] * has_places,
            *[(place and place.zone) or _NONE] * has_zones,
        ]
        longest = f"{at_least}{lesion.largest_mm:.0f}" if lesion.largest_mm else _NONE
        row += [millilitres(lesion.volume_ml, lesion.is_lower_bound, 2), longest]
        rows.append(row + [f"{at_least}{lesion.calipers}" if lesion.calipers else _NONE] * is_short)
    noun = findings.noun_of(result).capitalize()
    header = [noun if is_short else "No.", *["Place"] * has_places, *["Zone"] * has_zones]
    sizes = ["Volume, mL", "Longest, mm", "On one slice"] if is_short else ["mL", "mm"]
    if not is_short:
        yield Heading(f"{noun}s", f"{'Main lobe, volume' if has_places else 'Volume'} and longest diameter in 3D.")
    yield Table(header + sizes, rows, "l" * len(header) + "r" * len(sizes), 1 if is_short else 3)


def _place(place: Place | None, *, is_whole: bool = True) -> str:
    if place is None:
        return "not determined"
    if not is_whole:
        return str(place.model_copy(update={"lobes": place.lobes[:1]}))
    return f"{place}{'; crosses or displaces the midline' * place.crosses_midline}"


def _rano_table(result: Result, lesions: dict[int, Lesion]) -> Iterator[Block]:
    if not (parts := findings.enhancing_parts(lesions)):
        return
    at_least = "≥ " * bool(result.lower_bounds)
    has_places = any(part.place for _, part in parts)
    rows: list[list[str | Cell]] = [
        [
            *(name, *[_place(part.place)] * has_places, millilitres(part.volume_ml, bool(at_least), 2)),
            Cell(f"{at_least}{part.calipers}", part.calipers.is_measurable),
            f"{at_least}{part.calipers.product_mm2:.0f}" if part.calipers.is_measurable else "not measurable",
        ]
        for name, part in parts[:LISTED_ENHANCING_PARTS]
    ]
    header = ["Enhancing part", *["Place"] * has_places, "Volume, mL", "RANO diameters", "Product, mm²"]
    yield Table(header, rows, "l" * (1 + has_places) + "rrr")
    targets = [part.calipers.product_mm2 for _, part in parts[:MAX_TARGETS] if part.calipers.is_measurable]
    notes = [f"Sum of the {len(targets)} largest products: {at_least}{sum(targets):.0f} mm²."] * (len(targets) > 1)
    notes += [f"Smaller enhancing parts, in result.json: {len(parts) - len(rows)}."] * (len(parts) > len(rows))
    if notes:
        yield Paragraph(" ".join(notes))


def _pictures(pictures: Pictures) -> Iterator[Block]:
    if pictures.lesions:
        yield Gallery(pictures.lesions, 4)
    elif pictures.montage:
        yield Gallery(pictures.montage, 5)
    else:
        yield Paragraph(NO_SLICES)
    if pictures.solid:
        yield Gallery(pictures.solid, 3 if len(pictures.lesions) <= 8 else 4)
