"""Saving and loading a case's state part of the way through a recipe. None of these files can run code."""

import dataclasses
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydantic import AliasChoices, Field

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.io.volumes import read_transform, write_transform
from SlicerPrepAblation.preprocessing.case_state import CaseState, Channel
from SlicerPrepAblation.preprocessing.prepared import Warp
from SlicerPrepAblation.preprocessing.recipe import StepRecord
from SlicerPrepAblation.storage.atomic import cached_folder
from SlicerPrepAblation.storage.schema import Schema, read_stored, write_stored


class StepHistory(Schema):
    """The steps that a case has been through, and the scans whose brain they had to find."""

    steps: tuple[StepRecord, ...] = ()
    brains_found: frozenset[Sequence] = frozenset()


class _State(Schema):
    history: StepHistory = Field(validation_alias=AliasChoices("history", "passage"))  # Release 0.1.0 wrote the latter.
    grid: Grid
    keeps_field: bool
    warnings: list[str]
    moved: list[Sequence]
    with_reference_brain: list[Sequence]
    processed: list[Channel]


def save_snapshot(state: CaseState, history: StepHistory, folder: Path) -> None:
    """Write all that the steps so far have changed in `state` to a new folder."""
    stored = _State(
        history=history,
        grid=state.grid,
        keeps_field=state.keeps_field,
        warnings=state.warnings,
        moved=list(state.alignment),
        with_reference_brain=[sequence for sequence, scan in state.scans.items() if scan.brain_from],
        processed=list(state.processed),
    )
    with cached_folder(folder) as temporary:
        write_stored(stored, temporary / "state.json")
        for sequence, transform in state.alignment.items():
            write_transform(transform, temporary / f"{sequence}.h5")
        save_warp(state.warp, temporary)
        for name, image in (*state.processed.items(), ("brain", state.brain)):
            if image is not None:
                save_image(image, temporary / f"{name}.npz")


def load_snapshot(state: CaseState, folder: Path) -> StepHistory:
    """Put a fresh `state` of the same scans into the saved one, and return the steps that led to it."""
    stored = read_stored(_State, folder / "state.json")
    state.grid, state.keeps_field, state.warnings = stored.grid, stored.keeps_field, stored.warnings
    state.alignment = {sequence: read_transform(folder / f"{sequence}.h5") for sequence in stored.moved}
    state.warp = load_warp(folder)
    for sequence in stored.with_reference_brain:
        state.scans[sequence] = state.scans[sequence].with_brain_of(state.reference)
    state.processed = {name: load_image(folder / f"{name}.npz") for name in stored.processed}
    state.brain = load_image(folder / "brain.npz") if (folder / "brain.npz").exists() else None
    return stored.history


def save_warp(warp: Warp | None, folder: Path) -> None:
    """Write the transforms of a warp, if there is one, into a folder."""
    for name, transform in warp._asdict().items() if warp else ():
        write_transform(transform, folder / f"{name}.h5")


def load_warp(folder: Path) -> Warp | None:
    """Read what `save_warp` wrote."""
    paths = [folder / f"{name}.h5" for name in Warp._fields]
    return Warp(*map(read_transform, paths)) if paths[0].exists() else None


def save_image(image: sitk.Image, path: Path, *, compress: bool = False) -> None:
    """Write an image with its exact geometry, which image formats would round."""
    (np.savez_compressed if compress else np.savez)(
        path, voxels=sitk.GetArrayViewFromImage(image), **dataclasses.asdict(Grid.of(image))
    )


def load_image(path: Path) -> sitk.Image:
    """Read an image that `save_image` wrote."""
    with np.load(path) as saved:
        return Grid(*(tuple(saved[part.name].tolist()) for part in dataclasses.fields(Grid))).image(saved["voxels"])
