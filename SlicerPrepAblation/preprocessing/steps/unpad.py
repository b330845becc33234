"""The step `unpad`: undoing a scanner's zero-padding, by cropping the empty part of k-space away."""

import math
from typing import Annotated, Literal

import numpy as np
import scipy
import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.forensics.traces import find_traces
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.step import Findings, Step

# Kept beyond an edge that was estimated, so that no acquired data is cut.
SAFETY = 1.02

Factor = Annotated[float, Field(ge=1, le=8)]


class Unpad(Step):
    """Give each scan its true voxel size. An axis whose padding can't be told is left as it is."""

    stage = "Removing zero-padding"
    step: Literal["unpad"] = "unpad"
    factors: tuple[Factor, Factor, Factor] | None = Field(None, description="Right to left, front to back, upwards")

    def apply(self, state: CaseState) -> Findings:
        findings: Findings = {}
        for sequence, scan in state.scans.items():
            factors = self.factors or _estimated_factors(scan)
            if (size := [math.ceil(n / f - 1e-6) for n, f in zip(scan.grid.size, factors, strict=True)]) != list(
                scan.grid.size
            ):
                state.scans[sequence] = scan.with_image(_cropped_in_kspace(scan, size))
            findings[sequence] = {"from_size": list(scan.grid.size), "size": list(size)}
        state.grid = state.reference.grid
        return findings


def _estimated_factors(scan: Scan) -> tuple[float, ...]:
    """By how much the scan was padded along each axis, or 1 where its spectrum doesn't tell."""
    traces = find_traces(sitk.GetArrayViewFromImage(scan.image), scan.background if scan.is_masked else None)
    return tuple(max((spectrum.factor or 1) / SAFETY, 1) for spectrum in traces.spectra)


def _cropped_in_kspace(scan: Scan, size: list[int]) -> sitk.Image:
    """The scan with fewer voxels over the same field of view.

    The larger voxels' centres shift, which in k-space is a phase ramp.
    """
    before = voxels = sitk.GetArrayFromImage(scan.image)
    for axis, length in enumerate(size[::-1]):
        if length != (stored := voxels.shape[axis]):
            ramp = np.exp(1j * np.pi * scipy.fft.rfftfreq(stored) * (stored / length - 1)).astype(np.complex64)
            kspace = scipy.fft.rfft(np.moveaxis(voxels, axis, -1), norm="forward") * ramp
            voxels = np.moveaxis(scipy.fft.irfft(kspace, length, norm="forward"), -1, axis)
    grid, voxels = scan.grid.with_spacing(scan.grid.extent_mm / size), np.maximum(voxels, before.min())
    if scan.is_masked:  # The mask's edge would ring through the blank background.
        voxels[grid.sample(scan.foreground_image(), nearest=True) == 0] = scan.background
    return grid.image(voxels.astype(np.float32))
