"""The rows and columns of `results.csv`."""

from collections.abc import Iterable
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import subset_name
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage.file_names import folder_name
from SlicerPrepAblation.storage.schema import read_stored
from SlicerPrepAblation.storage.versions import SEGMENTING_CODE, code_digest

OUTDATED = "It was made by another version of PrepAblation, whose masks and checks may differ."
_MEASURED = ("_ml", "_mm", "_count")

Row = dict[str, object]


def columns_of(rows: Iterable[Row]) -> list[str]:
    """List the table's columns, with the measurements of every region of the results' label schemes."""
    measured = dict.fromkeys(name for row in rows for name in row if name.endswith(_MEASURED))
    return ["case", "status", *measured, "lower_bound", "confidence", "needs_review", "sequences", "model", "message"]


def row_of(path: Path) -> Row:
    """Read a `result.json` as a row of the table."""
    try:
        result = read_stored(Result, path)
    except InputError as error:
        return {"case": path.parent.name, "status": "unreadable", "message": str(error)}
    # A folder that was renamed or copied must not stand in for the case that it came from.
    case = result.case if folder_name(result.case) == path.parent.name else path.parent.name
    return {
        "case": case,
        "status": "done",
        **{f"{region}_ml": volume for region, volume in result.volumes_ml.items()},
        **{f"{region}_diameter_mm": size.largest_mm for region, size in result.diameters.items()},
        **({"lesion_count": len(result.lesions or ())} if result.scheme.lists_lesions else {}),
        # Release 0.1.0 did not look for lower bounds, so its results say neither yes nor no.
        "lower_bound": "yes" if result.lower_bounds else "no" if "lower_bounds" in result.model_fields_set else "",
        "confidence": result.confidence,
        "needs_review": "yes" if result.needs_review else "no",
        "sequences": subset_name(result.inputs),
        "model": result.model.name,
        "message": " ".join([*result.warnings, *[OUTDATED] * (result.code != code_digest(SEGMENTING_CODE))]),
    }
