"""Segmenting a case, and bringing its result into the scene. No widgets, so scripts can use it too."""

from pathlib import Path

from slicer.i18n import tr as _

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.loading import load_result
from PrepAblationSegmentLib.scene_result import Origin, SceneResult
from SlicerPrepAblation.bridge import database, inputs, nodes, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.inputs import Choice
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, either, listed
from SlicerPrepAblation.models.locations import TORCHSCRIPT_SUFFIXES


def needed_sequences(choice: Choice, model: str) -> tuple[Sequence, ...]:
    """The sequences that the model is given. Raises `InputError` if the model or one that it needs is missing."""
    card = read_card(model)
    missing = [sequence for sequence in card.sequences if sequence not in choice.sequences]
    if missing and not card.needs_one_of:
        raise InputError(
            _("Choose the {missing}: the model needs {sequences}.").format(
                missing=listed(missing), sequences=listed(card.sequences)
            )
        )
    if card.needs_one_of and set(card.needs_one_of) <= set(missing):
        raise InputError(
            _("Choose the {needs_one_of}: the model can't do without.").format(needs_one_of=either(card.needs_one_of))
        )
    return tuple(sequence for sequence in card.sequences if sequence not in missing)


def segment(choice: Choice, model: str, device: str, grade: str = "", folder: Path | None = None) -> Task[SceneResult]:
    """Segment a case and load its result. The files go into `folder`, by default a new one among the results."""
    needed, folder = needed_sequences(choice, model), folder or preferences.new_run_folder()
    choice = choice.only(needed)
    case = yield from inputs.write_input(choice, folder)
    command = ["segment", *case.arguments] if case.arguments else ["demo"]
    command += ["--sequences", *needed, f"--model={model}", *[f"--grade={grade}"] * bool(grade)]
    outcome = yield from inputs.outcome_of([*command, f"--device={device}", "--mask-only"], folder)
    origin = Origin(command, case.series)
    return (yield from _load(Path(outcome["folder"]), origin, choice.study_item(), case.instances))


def segment_again(result: SceneResult, device: str) -> Task[SceneResult]:
    """Repeat the run that made `result`, with its brain mask as it now is."""
    _check_trusted(result.origin)
    brain, grid, instances = result.brain_mask(), result.patient_grid, result.reference.GetAttribute(database.INSTANCES)
    origin, study, folder = result.origin, result.study, preferences.new_run_folder()
    nodes.save_array(brain, grid, folder / "brain.nrrd")
    options = [f"--device={device}", f"--brain-mask={folder / 'brain.nrrd'}", "--mask-only"]
    outcome = yield from inputs.outcome_of([*origin.command, *options], folder)
    return (yield from _load(Path(outcome["folder"]), origin, study, instances or ""))


def _load(folder: Path, origin: Origin, study: int, instances: str) -> Task[SceneResult]:
    """Load the mask as soon as it is there. Its report and DICOM SEG follow in the background."""
    result = yield from load_result(folder, origin, study, instances)
    saving.write_documents_later(result)
    return result


def _check_trusted(origin: Origin) -> None:
    """Refuse a TorchScript file that only the scene names: it can run code, and a scene may come from anyone."""
    for value in (argument.partition("=")[2] or argument for argument in origin.command):
        if Path(value).suffix.lower() in TORCHSCRIPT_SUFFIXES and value not in preferences.own_models():
            raise InputError(
                _("This result was made with a TorchScript file that you haven't added. Add it, if you trust it.")
            )
