"""Pictures of the evidence behind a volume's findings."""

import io

import numpy as np
import SimpleITK as sitk
from matplotlib.axes import Axes
from PIL import Image

from SlicerPrepAblation.core.choices import COLOURS
from SlicerPrepAblation.forensics.jpeg import BLOCK, fullest_slices
from SlicerPrepAblation.forensics.padding import FREQUENCIES
from SlicerPrepAblation.forensics.traces import Traces
from SlicerPrepAblation.reports.figures import figure, png
from SlicerPrepAblation.research.audit.volume import Findings

CLOSE_UP = 40
PREVIEW_PIXELS = 128


def evidence_picture(findings: Findings, traces: Traces) -> bytes:
    """Draw a volume's spectra, JPEG blocks, middle slice, roughness and histogram as one PNG."""
    with figure(9, 4.8) as drawn:
        drawn.set_layout_engine("none")  # Laying it out would take longer than the audit.
        panels = drawn.subplots(
            2, 3, gridspec_kw={"left": 0.07, "right": 0.99, "top": 0.94, "hspace": 0.5, "wspace": 0.3}
        )
        drawings = (_spectra, _close_up, _fullness, _middle, _roughness, _histogram)
        for draw, axes in zip(drawings, panels.ravel(), strict=True):
            draw(axes, findings, traces)
        return png(drawn)


def preview(image: sitk.Image) -> bytes:
    """Draw a small axial slice through the middle of the head as a PNG. The image must be in LPS order."""
    voxels = sitk.GetArrayViewFromImage(image)
    heights = (voxels[:, ::4, ::4] > voxels[:, ::4, ::4].mean()).sum(axis=(1, 2))
    middle = voxels[round(np.average(np.arange(len(voxels)), weights=heights + 1e-9))]
    grey = np.interp(middle, (middle.min(), np.percentile(middle, 99.7)), (0, 255)).astype(np.uint8)
    extent = np.multiply(image.GetSize(), image.GetSpacing())[:2]
    size = (PREVIEW_PIXELS * extent / extent.max()).round().clip(1).astype(int)
    Image.fromarray(grey).resize(tuple(size)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _spectra(axes: Axes, findings: Findings, traces: Traces) -> None:
    axes.set(title="Spectrum of bright tissue", xlabel="Share of the highest frequency", ylabel="dB")
    for axis, (spectrum, factor) in enumerate(zip(traces.spectra, findings.zero_padding, strict=True)):
        if spectrum.power_db is not None:
            axes.plot(FREQUENCIES[8:-4], spectrum.power_db[8:-4], color=COLOURS[axis], label="ijk"[axis])
            if factor and factor > 1:
                axes.axvline(1 / factor, color=COLOURS[axis], linestyle="--", linewidth=1)
    _legend(axes)


def _close_up(axes: Axes, _: Findings, traces: Traces) -> None:
    blocks = traces.blocks
    axes.set(title="Close-up", xticks=[], yticks=[])
    if blocks and (slices := fullest_slices(traces.voxels, blocks.axis)) is not None:
        middle = slices[len(slices) // 2]
        y, x = (
            (side - CLOSE_UP) // 2 // BLOCK * BLOCK + at for side, at in zip(middle.shape, blocks.offsets, strict=True)
        )
        axes.imshow(middle[y : y + CLOSE_UP, x : x + CLOSE_UP], cmap="gray", interpolation="nearest")
        if blocks.is_jpeg:
            edges = np.arange(0, CLOSE_UP + 1, BLOCK) - 0.5
            axes.plot(*np.meshgrid(edges, edges), "+", color=COLOURS[1])
            axes.set_title("Close-up, with the blocks' corners")


def _fullness(axes: Axes, _: Findings, traces: Traces) -> None:
    axes.set(title="Fine detail within blocks", xlabel="Offset of the blocks", ylim=(0, 1.4))
    if blocks := traces.blocks:
        for axis, fullness in zip((2 - a for a in range(3) if a != blocks.axis), blocks.fullness, strict=True):
            axes.plot(np.exp(fullness - np.median(fullness)), ".-", color=COLOURS[axis], label="ijk"[axis])
    _legend(axes)


def _middle(axes: Axes, findings: Findings, traces: Traces) -> None:
    across = int(np.argmin(np.multiply(findings.shape, findings.spacing_mm)[::-1] * traces.voxels.shape))
    middle = traces.voxels.take(traces.voxels.shape[across] // 2, across)
    height, width = np.delete(findings.spacing_mm[::-1], across)
    axes.set(title=f"Middle slice as stored{', blank in blue' * (traces.blank is not None)}", xticks=[], yticks=[])
    axes.set_facecolor(COLOURS[5])
    shown = np.where(middle == traces.blank, np.nan, middle)
    axes.imshow(shown, cmap="gray", aspect=height / width, vmax=np.percentile(middle, 99.7), interpolation="nearest")


def _roughness(axes: Axes, _: Findings, traces: Traces) -> None:
    axes.set(title="Roughness along each axis", xlabel="Voxels", yticks=[])
    for axis, profile in enumerate(traces.roughness):
        if profile is not None:
            middle = profile[max(len(profile) // 2 - 30, 0) :][:60]
            axes.plot(middle - axis, color=COLOURS[axis], label="ijk"[axis], linewidth=1)
    _legend(axes)


def _histogram(axes: Axes, _: Findings, traces: Traces) -> None:
    axes.set(title="Intensities", yticks=[])
    sample = traces.voxels.ravel()[::7]
    counts, edges = np.histogram(sample[sample != traces.blank], 100)
    axes.stairs(np.sqrt(counts), edges, fill=True)


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(ncols=3, loc="best", columnspacing=0.8, handlelength=1)
