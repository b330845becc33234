"""The remedy for zero-padding: crop the empty part of k-space away."""

import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field
from scipy import signal

from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.traces.jpeg import find_block_grid
from SlicerPrepAblation.traces.padding import find_padding

# Kept beyond an edge that was estimated, so that no acquired data is cut.
SAFETY = 1.02

Factor = Annotated[float, Field(ge=1, le=8)]


class Unpad(Step):
    """Give each scan its true voxel size. An axis whose padding can't be told is left as it is."""

    stage = "Removing zero-padding"
    step: Literal["unpad"] = "unpad"
    factors: tuple[Factor, Factor, Factor] | None = Field(None, description="Right to left, front to back, upwards")

    def apply(self, study: Study) -> Findings:
        findings: Findings = {}
        for sequence, scan in study.scans.items():
            factors = self.factors or _estimated(scan)
            if (size := [math.ceil(n / f - 1e-6) for n, f in zip(scan.grid.size, factors, strict=True)]) != list(
                scan.grid.size
            ):
                study.scans[sequence] = scan.with_image(_cropped_in_kspace(scan, size))
            findings[sequence] = {"from_size": list(scan.grid.size), "size": list(size)}
        study.grid = study.reference.grid
        return findings


def _estimated(scan: Scan) -> tuple[float, ...]:
    voxels = sitk.GetArrayViewFromImage(scan.image)
    if (blocks := find_block_grid(voxels)) and blocks.is_jpeg:
        return 1, 1, 1
    spectra = (find_padding(voxels, axis, scan.background if scan.is_masked else None) for axis in (2, 1, 0))
    return tuple(max((spectrum.factor or 1) / SAFETY, 1) for spectrum in spectra)


def _cropped_in_kspace(scan: Scan, size: list[int]) -> sitk.Image:
    """The first voxel stays where it is, and the voxels grow so that the field of view keeps its size."""
    before = voxels = sitk.GetArrayFromImage(scan.image)
    for axis, length in enumerate(size[::-1]):
        if length != voxels.shape[axis]:
            voxels = signal.resample(voxels, length, axis=axis)
    grid = replace(scan.grid, size=tuple(size), spacing_mm=tuple((scan.grid.extent_mm / size).tolist()))
    voxels = np.maximum(voxels, before.min())
    if scan.is_masked:  # The mask's edge would ring through the blank background.
        voxels[grid.sample(scan.grid.image(scan.foreground), nearest=True) == 0] = scan.background
    return grid.image(voxels.astype(np.float32))
