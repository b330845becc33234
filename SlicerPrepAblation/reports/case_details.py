"""The technical end of a case's report: the scans, the checks of their preparation, the methods and the model."""

from collections.abc import Iterator

from SlicerPrepAblation.reports import findings
from SlicerPrepAblation.reports.case_pictures import Pictures
from SlicerPrepAblation.reports.document import Block, Columns, Gallery, Heading, Paragraph, Table
from SlicerPrepAblation.results.record import Result


def technical_details(result: Result, pictures: Pictures, warnings: list[str]) -> Iterator[Block]:
    """Describe how a result was made. `warnings` are those about its files."""
    if pictures.alignment:
        note = f"The orange edges of the {result.mask_grid.name} should follow the anatomy of each other sequence."
        yield from (Heading("Alignment", note), Gallery(pictures.alignment, 6))
    scans: list[Block] = [Heading("Scans"), _scans(result)]
    if pictures.stripping and (found := _findings(result, "strip")):
        supplied = ", as supplied" * bool(found["already_stripped"] or found.get("given"))
        heading = Heading("Brain mask", f"{found['brain_ml']:.0f} mL{supplied}. Only this is segmented.")
        yield Columns([[heading, Gallery(pictures.stripping, 3)], scans], (9, 11))
    else:
        yield from scans
    steps = ", ".join(record.step for record in result.steps)
    made = (
        f"PrepAblation {result.versions['SlicerPrepAblation']}, {result.created[:10]}, on the {result.device.upper()}."
    )
    for sentences in (
        warnings,
        _methods(result),
        _model(result),
        [made, f"Steps: {steps}. The full record is in result.json."],
    ):
        if text := " ".join(sentences):
            yield Paragraph(text, "fine")


def _findings(result: Result, step: str) -> dict:
    return next((record.findings for record in result.steps if record.step == step), {})


def _scans(result: Result) -> Table:
    rows = []
    for sequence, scan in result.inputs.items():
        moved = _findings(result, "align").get(sequence)
        if sequence == result.mask_grid or not moved:
            alignment = "reference" if sequence == result.mask_grid else "not checked"
        else:
            alignment = "already aligned" if moved["already_aligned"] else f"moved {moved['moved_mm']:.1f} mm"
        voxel = " × ".join(f"{mm:.2g}" for mm in scan.spacing_mm)  # noqa: RUF001
        rows.append([sequence.name, scan.description, f"{voxel} mm", alignment])
    return Table((), rows, "llrr")


def _methods(result: Result) -> Iterator[str]:
    if not (lesions := result.lesions):
        return
    yield "Voxels that touch are one lesion. Diameters run between voxel centres."
    if any(lesion.calipers for lesion in lesions):
        yield "Calipers show a section's longest diameter and the longest across it."
    if any(lesion.enhancing for lesion in lesions):
        yield (
            "RANO diameters are from the slice where their product is largest. A lesion is measurable if "
            "both reach 10 mm. They end in one piece of enhancing tumour and may cross necrosis, so a cyst that "
            "is labelled as necrosis is not left out."
        )
    if result.atlas:
        yield (
            "Place is estimated from an atlas (after ICBM152, © Louis Collins, Montreal Neurological Institute), and "
            "is uncertain near a border and under mass effect. A displaced midline counts as crossed."
        )
        if result.scheme.lists_lesions:
            yield (
                "A lesion is periventricular if it touches a lateral ventricle, and else juxtacortical if it touches "
                "cortex. Confirm zones on the images, above all on thick slices or without a T1."
            )
    elif findings.has_brain(result):
        yield "No place is given, because the atlas could not be fitted to these scans with certainty."


def _model(result: Result) -> Iterator[str]:
    model, names = result.model, result.scheme.region_names
    if result.confidence is not None:
        yield "Confidence is the Dice that the model expects of itself; the true one is usually lower."
    if model.validation_dice:
        where = f"On {model.validation_patients} validation patients" if model.validation_patients else "In validation"
        scores = ", ".join(f"{dice:.2f} ({names[region].lower()})" for region, dice in model.validation_dice.items())
        yield f"{where}, the model “{model.name}” had a mean Dice of {scores}."
    else:
        yield f"The model “{model.name}” has not been validated on these sequences."
    yield model.description
    if result.grade_from == "stated":
        yield f"It was run for the stated grade, {result.grade}."
    elif result.grade:
        yield f"No grade was stated; a first mask chose its network for {result.grade}. That is no diagnosis."
