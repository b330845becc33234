"""What a series' headers say about earlier processing: lossy compression, zero-padding and reformatting."""

from dataclasses import dataclass

import pydicom
from pydicom import uid

from SlicerPrepAblation.io.dicom.headers import quietly
from SlicerPrepAblation.io.dicom.series import Series
from SlicerPrepAblation.io.volumes import Source

_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_LOSSY_UNLESS_DENIED = (uid.JPEGLSNearLossless, uid.JPEG2000)
_REFORMATTED = {"MPR", "REFORMATTED", "RESAMPLED", "MPR_THICK"}


@dataclass(frozen=True)
class History:
    """Earlier processing. `padding` is the stored size over the acquired one along i and j, if the header tells."""

    lossy_syntax: str | None
    padding: tuple[float | None, float | None]
    is_reformatted: bool
    is_original: bool
    protocol: str


def read_history(series: Source) -> History | None:
    """Read the history of a DICOM series. Any other volume has none."""
    if not isinstance(series, Series):
        return None
    with quietly():
        paths = dict.fromkeys(frame.path for frame in series.frames)
        headers = (pydicom.dcmread(path, stop_before_pixels=True, force=True) for path in paths)
        first = next(headers)
        lossy = _lossy_syntax(first) or next(filter(None, map(_lossy_syntax, headers)), None)
        padding = _padding(first)
    protocol = series.protocol
    times = {"TR": protocol.repetition_ms, "TE": protocol.echo_ms, "TI": protocol.inversion_ms}
    return History(
        lossy,
        padding,
        is_reformatted="DERIVED" in protocol.image_type and bool(protocol.image_type & _REFORMATTED),
        is_original="ORIGINAL" in protocol.image_type and not protocol.image_type & _REFORMATTED,
        protocol=", ".join(f"{name} {ms:.3g}" if ms < 100 else f"{name} {ms:.0f}" for name, ms in times.items() if ms),
    )


def identity_of(source: Source) -> str:
    """A digest of a volume's DICOM patient. It is empty if the volume has no Patient ID."""
    return source.visit.patient if isinstance(source, Series) and source.first.patient_id else ""


def _lossy_syntax(header: pydicom.Dataset) -> str | None:
    syntax, flag = header.file_meta.get("TransferSyntaxUID"), header.get("LossyImageCompression")
    if syntax in _ALWAYS_LOSSY or (syntax in _LOSSY_UNLESS_DENIED and flag != "00"):
        return uid.UID(syntax).name
    return "an earlier lossy compression" if flag == "01" else None


def _padding(header: pydicom.Dataset) -> tuple[float | None, float | None]:
    shared = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
    geometry = (shared[0].get("MRFOVGeometrySequence") or [header])[0]
    is_phase_along_rows = geometry.get("InPlanePhaseEncodingDirection") == "ROW"
    if len(matrix := list(header.get("AcquisitionMatrix") or ())) == 4:
        acquired, is_phase_along_rows = [matrix[0] or matrix[2], matrix[1] or matrix[3]], bool(matrix[2])
    else:
        steps = [
            geometry.get(f"MRAcquisition{kind}") for kind in ("FrequencyEncodingSteps", "PhaseEncodingStepsInPlane")
        ]
        acquired = steps[::-1] if is_phase_along_rows else steps
    if "MOSAIC" in (header.get("ImageType") or ()):
        return None, None
    factors = [
        round(size / count, 2) if count else None
        for size, count in zip((header.Columns, header.Rows), acquired, strict=True)
    ]
    # Vendors differ on whether a narrower field of view, filled up to a square, counts in the matrix.
    if header.Rows == header.Columns and float(geometry.get("PercentPhaseFieldOfView") or 100) < 99:
        factors[not is_phase_along_rows] = None
    return factors[0], factors[1]
