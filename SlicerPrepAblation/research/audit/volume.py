"""The audit of one volume. Each answer is yes, no, or `None` where it can't be told, with its evidence in words."""

import math
from collections.abc import Callable

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.forensics.jpeg import BlockGrid
from SlicerPrepAblation.forensics.padding import MIN_FACTOR, Spectrum
from SlicerPrepAblation.forensics.traces import Traces, find_traces
from SlicerPrepAblation.io.dicom.history import History, read_history
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.preprocessing.checks.plausibility import BRAIN_ML
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.storage.schema import Schema

# The header's padding is taken if the spectrum's is within this share of it.
HEADER_TOLERANCE = 0.2
MIN_HEAD_MM = 80
_ATLAS_SIZES: dict[tuple[int, ...], str] = {
    (240, 240, 155): "SRI24",
    (182, 218, 182): "MNI152",
    (197, 233, 189): "ICBM152",
    (193, 229, 193): "ICBM152",
}

Answer = tuple[bool | None, str]


class Findings(Schema):
    """What the audit found in one volume. Values for each axis are in the stored order: i, j, k."""

    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    zero_padding: tuple[float | None, ...]
    true_spacing_mm: tuple[float | None, ...]
    lossy_compression: bool | None
    jpeg_quality: int | None
    skull_stripped: bool | None
    resampled: bool | None
    normalised: bool | None
    protocol: str
    evidence: dict[str, str]

    @property
    def answers(self) -> dict[str, bool | None]:
        """Whether the volume has had each kind of processing, by the keys of `evidence`."""
        told = [factor for factor in self.zero_padding if factor is not None]
        others = ("lossy_compression", "skull_stripped", "resampled", "normalised")
        return {"zero_padding": max(told) > 1 if told else None} | {name: getattr(self, name) for name in others}


def audit_volume(
    source: Source, image: sitk.Image, scan: Scan, is_stripped: Callable[[Scan], bool]
) -> tuple[Findings, Traces]:
    """Audit one volume, and return its findings with the measurements behind them.

    `image` is the source as it was stored, and `scan` is made of it. `is_stripped` is slow, and is called only if
    the background is blank.
    """
    voxels, grid, history = sitk.GetArrayFromImage(image), Grid.of(image), read_history(source)
    blank = scan.background if scan.is_masked else None
    traces = find_traces(voxels, blank)
    resampled = _resampled(traces, grid, history)
    answers = {
        "lossy_compression": _compressed(traces.blocks, history, is_resampled=bool(resampled[0])),
        "skull_stripped": _stripped(scan, is_stripped),
        "resampled": resampled,
        "normalised": _normalised(voxels if blank is None else voxels[voxels != blank]),
    }
    headers = [*(history.padding if history else (None, None)), None]
    changed = {"is_lossy": bool(answers["lossy_compression"][0]), "is_resampled": bool(resampled[0])}
    padding = [_padding(spectrum, header, **changed) for spectrum, header in zip(traces.spectra, headers, strict=True)]
    words = " ".join(f"Along {axis}, {why}." for axis, (_, why) in zip("ijk", padding, strict=True))
    findings = Findings(
        shape=grid.size,
        spacing_mm=tuple(round(mm, 3) for mm in grid.spacing_mm),
        zero_padding=tuple(factor for factor, _ in padding),
        true_spacing_mm=tuple(f and round(f * mm, 2) for (f, _), mm in zip(padding, grid.spacing_mm, strict=True)),
        jpeg_quality=traces.blocks.quality if traces.blocks else None,
        protocol=history.protocol if history else "",
        evidence={"zero_padding": words} | {name: why for name, (_, why) in answers.items()},
        **{name: answer for name, (answer, _) in answers.items()},
    )
    return findings, traces


def _padding(
    spectrum: Spectrum, header: float | None, *, is_lossy: bool, is_resampled: bool
) -> tuple[float | None, str]:
    """Decide on one axis's zero-padding factor from its spectrum and from the header's factor, and say why."""
    factor, why = spectrum.factor, spectrum.reason
    if is_lossy and spectrum.power_db is not None:
        factor, why = None, "compression has changed the spectrum"
    elif is_resampled and factor == 1:
        factor, why = None, "the spectrum has no edge, but resampling can erase one"
    elif factor and factor > 1:
        why = (
            f"the spectrum falls by {spectrum.cliff_db:.0f} dB more at {1 / factor:.0%} of its width than around there"
        )
    if header is None:
        return factor, why
    disagrees = factor and abs(factor / header - 1) > HEADER_TOLERANCE
    why += f", {'but' if disagrees else 'and'} the acquisition matrix gives {header:g}"
    if disagrees and factor != 1:
        return factor, why
    if header >= MIN_FACTOR:
        return header, why
    return factor or (1.0 if header > 1 / MIN_FACTOR else None), why


def _compressed(blocks: BlockGrid | None, history: History | None, *, is_resampled: bool) -> Answer:
    signs = [f"The header shows {history.lossy_syntax}."] if history and history.lossy_syntax else []
    if blocks and blocks.is_jpeg:
        quality = f"of quality {blocks.quality}" if blocks.quality else "of a quality that can't be told"
        signs.append(f"The slices across {'kji'[blocks.axis]} have JPEG's grid of 8 x 8 blocks, {quality}.")
    if signs:
        return True, " ".join(signs)
    if blocks is None:
        return None, "The slices are too small or too empty to look for JPEG's blocks."
    if is_resampled:
        return None, "There is no grid of JPEG blocks, but resampling would have erased one."
    others = "The header shows no lossy compression." if history else "JPEG 2000 and JPEG-LS would leave no such sign."
    return False, f"There is no grid of JPEG blocks. {others}"


def _stripped(scan: Scan, is_stripped: Callable[[Scan], bool]) -> Answer:
    if not scan.is_masked:
        return False, "The background has not been blanked."
    if (kept_ml := np.count_nonzero(scan.foreground) * scan.grid.voxel_ml) > BRAIN_ML[1]:
        return False, f"The background is blank, but {kept_ml:,.0f} mL are left, more than a brain."
    try:
        if scan.grid.extent_mm.min() >= MIN_HEAD_MM:
            answer = is_stripped(scan)
            return answer, f"All but {kept_ml:,.0f} mL is blank, and that is {'' if answer else 'not '}mostly brain."
    except InputError:
        pass
    return None, "The background is blank, but no whole brain was found in the rest."


def _resampled(traces: Traces, grid: Grid, history: History | None) -> Answer:
    if history and history.is_reformatted:
        return True, "The header's image type says that it was reformatted."
    if (atlas := _ATLAS_SIZES.get(grid.size)) and np.allclose(grid.spacing_mm, 1, atol=1e-3):
        return True, f"It has the grid of the {atlas} atlas."
    if axes := ["ijk"[axis] for axis in traces.interpolated]:
        return True, f"Its roughness has the regular beat of interpolation along {' and '.join(axes)}."
    if history and history.is_original:
        return False, "The header calls it original, and it has no beat of interpolation."
    return None, "It has no beat of interpolation, but a rotation or a good kernel would leave none."


def _normalised(values: np.ndarray) -> Answer:
    values = values.ravel()
    low, high, sample = float(values.min()), float(values.max()), values[:: max(values.size // 500_000, 1) | 1]
    mean, sd, span = float(sample.mean()), float(sample.std()), f"from {low:.4g} to {high:.4g}"
    if low < -0.5 * sd and abs(mean) < 3 * sd and 0.3 < sd < 5:
        return True, f"Its mean is {mean:.2f} and its standard deviation {sd:.2f}, like z-scores."
    if low > -1.01 and 0.5 < high < 1.01:
        return True, f"Its values run {span}, as after scaling to a unit range."
    levels = np.unique(sample)
    is_whole = np.array_equal(levels, levels.round())
    if 200 <= len(levels) <= 256 and (high == 255 or not is_whole):
        return True, f"It has been reduced to 8 bits: {len(levels)} values, {span}."
    if is_whole and high > 255 and low >= 0 and high % 1000 and math.log2(high + 1) % 1:
        return False, f"Its values are whole numbers {span}, as a scanner stores them."
    return None, f"Its values run {span}. That could be the scanner's scale or a later one."
