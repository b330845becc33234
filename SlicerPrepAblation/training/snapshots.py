"""A study's state part of the way through a recipe, on disk. No file of it can run code."""

import dataclasses
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.data.files import cached_folder
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.volumes import read_transform, write_transform
from SlicerPrepAblation.preprocessing.prepared import Warp
from SlicerPrepAblation.preprocessing.recipe import StepRecord
from SlicerPrepAblation.preprocessing.study import Channel, Study
from SlicerPrepAblation.schema import Schema, read_stored, write_stored


class Passage(Schema):
    """The steps that a study has been through, and the scans whose brain they had to find."""

    steps: tuple[StepRecord, ...] = ()
    brains_found: frozenset[Sequence] = frozenset()


class _State(Schema):
    passage: Passage
    grid: Grid
    keeps_field: bool
    warnings: list[str]
    moved: list[Sequence]
    with_reference_brain: list[Sequence]
    processed: list[Channel]


def save_snapshot(study: Study, passage: Passage, folder: Path) -> None:
    state = _State(
        passage=passage,
        grid=study.grid,
        keeps_field=study.keeps_field,
        warnings=study.warnings,
        moved=list(study.alignment),
        with_reference_brain=[sequence for sequence, scan in study.scans.items() if scan.brain_from],
        processed=list(study.processed),
    )
    with cached_folder(folder) as draft:
        write_stored(state, draft / "state.json")
        for name, transform in (*study.alignment.items(), *(study.warp._asdict().items() if study.warp else ())):
            write_transform(transform, draft / f"{name}.h5")
        for name, image in (*study.processed.items(), ("brain", study.brain)):
            if image is not None:
                save_image(image, draft / f"{name}.npz")


def load_snapshot(study: Study, folder: Path) -> Passage:
    """Put a new study of the same scans into the saved state."""
    state = read_stored(_State, folder / "state.json")
    study.grid, study.keeps_field, study.warnings = state.grid, state.keeps_field, state.warnings
    study.alignment = {sequence: read_transform(folder / f"{sequence}.h5") for sequence in state.moved}
    if (folder / "to_patient.h5").exists():
        study.warp = Warp(*(read_transform(folder / f"{name}.h5") for name in Warp._fields))
    for sequence in state.with_reference_brain:
        study.scans[sequence] = study.scans[sequence].with_brain_of(study.reference)
    study.processed = {name: load_image(folder / f"{name}.npz") for name in state.processed}
    study.brain = load_image(folder / "brain.npz") if (folder / "brain.npz").exists() else None
    return state.passage


def save_image(image: sitk.Image, path: Path, *, compress: bool = False) -> None:
    """To the last bit of its geometry, which image formats round."""
    (np.savez_compressed if compress else np.savez)(
        path, voxels=sitk.GetArrayViewFromImage(image), **dataclasses.asdict(Grid.of(image))
    )


def load_image(path: Path) -> sitk.Image:
    with np.load(path) as saved:
        return Grid(*(tuple(saved[part.name].tolist()) for part in dataclasses.fields(Grid))).image(saved["voxels"])
