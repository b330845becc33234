"""Loads a result's folder into the scene, in steps that are each too short to freeze the window."""

import json
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from PrepAblationSegmentLib.scene_result import Origin, SceneResult
from SlicerPrepAblation.bridge import database, hierarchy, nodes, scene, tasks
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import LabelScheme, Segment
from SlicerPrepAblation.storage import file_names

# The window spans these percentiles of the brain's voxels, and a little more so that the lesion isn't burnt out.
_WINDOW_PERCENTILES = (0.5, 99.8)
_HEADROOM = 0.1
# In 3D, the outermost and the innermost of nested segments let the others show through.
_OUTERMOST_OPACITY, _INNERMOST_OPACITY = 0.25, 0.7

Window = tuple[float, float]


def load_result(folder: Path, origin: Origin, study: int, instances: str) -> Task[SceneResult]:
    """Load the aligned scans and the mask under the item `study`. If that is stopped, nothing stays in the scene.

    `instances` are the UIDs of the DICOM images that the mask lies on, which Slicer's own SEG exporter needs.
    """
    record, prefix = json.loads((folder / file_names.RESULT).read_bytes()), hierarchy.node_prefix(study)
    made: dict[str, Node] = {}
    try:
        scans = yield from tasks.in_thread(lambda: _read_scans(folder, list(record["inputs"])))
        for sequence, (image, window) in scans.items():
            volume = made[sequence] = nodes.new_volume(image, f"{prefix} {sequence.upper()}", window)
            volume.SetAttribute(scene.OURS, "1")
            hierarchy.file_under(study, [volume])
            yield None
        volumes, reference = dict(made), made[record["mask_grid"]]
        if instances:
            reference.SetAttribute(database.INSTANCES, instances)
        mask = made["mask"] = nodes.load_segmentation(folder / file_names.SEGMENTATION, f"{prefix} mask", reference)
        hierarchy.file_under(study, [mask])
        result = SceneResult.create(mask, volumes, folder, origin, record)
        _describe_segments(result, record["model"]["name"])
        return result
    except BaseException:
        for node in made.values():
            nodes.remove(node)
        raise


def revert(result: SceneResult) -> None:
    """Give each segment back the voxels that it had when the mask was last saved."""
    if not result.patient_grid.matches(result.grid):
        raise InputError(_("This result's scan has been moved, so the saved mask no longer fits it. Undo that first."))
    saved = nodes.load_segmentation(result.saved_folder / file_names.SEGMENTATION, "Saved mask", result.reference)
    try:
        result.node.GetSegmentation().DeepCopy(saved.GetSegmentation())
    finally:
        nodes.remove(saved)
    _describe_segments(result, json.loads((result.folder / file_names.RESULT).read_bytes())["model"]["name"])
    result.node.CreateClosedSurfaceRepresentation()


def _read_scans(folder: Path, sequences: list[str]) -> dict[str, tuple[sitk.Image, Window]]:
    try:
        has_brain = (folder / file_names.BRAIN_MASK).exists()
        brain = nodes.read_image(folder / file_names.BRAIN_MASK) if has_brain else None
        images = {sequence: nodes.read_image(folder / file_names.aligned_scan(sequence)) for sequence in sequences}
    except RuntimeError as error:
        raise InputError(
            _("The scans in {folder} could not be read. Check its drive, and segment again.").format(folder=folder)
        ) from error
    return {sequence: (image, _window(image, brain)) for sequence, image in images.items()}


def _window(image: sitk.Image, brain: sitk.Image | None) -> Window:
    """Choose a display window from the brain's voxels alone, as the scalp's fat would make the brain dark."""
    sparse = image[::2, ::2, :]
    values = sitk.GetArrayFromImage(sparse)
    inside = (values != 0) & (brain is None or Grid.of(sparse).sample(brain, nearest=True) > 0)
    low, high = np.percentile(values[inside] if inside.any() else values, _WINDOW_PERCENTILES)
    return float(low), float(high + _HEADROOM * (high - low))


def _opacity_3d(segment: Segment | None, scheme: LabelScheme) -> float:
    is_around = segment is not None and any(scheme.surrounds(segment, other) for other in scheme.segments)
    is_inside = segment is not None and any(scheme.surrounds(other, segment) for other in scheme.segments)
    return 1 if is_around == is_inside else _OUTERMOST_OPACITY if is_around else _INNERMOST_OPACITY


def _describe_segments(result: SceneResult, model: str) -> None:
    mask = result.node
    mask.GetDisplayNode().SetOpacity2DFill(0.2)
    for segment_id, meaning in result.segments_by_id().items():
        mask.GetDisplayNode().SetSegmentOpacity3D(segment_id, _opacity_3d(meaning, result.scheme))
        # Without these, Slicer's SEG exporter would call the mask manual.
        segment = mask.GetSegmentation().GetSegment(segment_id)
        segment.SetTag("DICOM.SegmentAlgorithmType", "SEMIAUTOMATIC")
        segment.SetTag("DICOM.SegmentAlgorithmName", f"PrepAblation {model}")
