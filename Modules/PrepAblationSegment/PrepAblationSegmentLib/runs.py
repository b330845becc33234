"""Starting a segmentation, and bringing its result into the scene. No widgets, so scripts can use it too."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PrepAblationSegmentLib.scene_result import Origin, SceneResult
from SlicerPrepAblation.bridge import hierarchy, nodes, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.inputs import Choice, only_outcome, staged
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.data.sequences import Sequence, either, listed
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.locations import TORCHSCRIPT_SUFFIXES


def needed_sequences(choice: Choice, model: str) -> tuple[Sequence, ...]:
    """The sequences that the model is given. Raises `InputError` if the model or one that it needs is missing."""
    card = read_card(model)
    missing = [sequence for sequence in card.sequences if sequence not in choice.sequences]
    if missing and not card.needs_one_of:
        raise InputError(f"Choose the {listed(missing)}: the model needs {listed(card.sequences)}.")
    if card.needs_one_of and set(card.needs_one_of) <= set(missing):
        raise InputError(f"Choose the {either(card.needs_one_of)}: the model can't do without.")
    return tuple(sequence for sequence in card.sequences if sequence not in missing)


@dataclass(frozen=True)
class Run:
    """Give `arguments` to a `Job`, and the ended job to `finish`."""

    folder: Path
    origin: Origin
    options: list[str]
    parent_item: Callable[[], int]

    @classmethod
    def of(cls, choice: Choice, model: str, device: str, folder: Path | None = None, grade: str = "") -> "Run":
        needed = needed_sequences(choice, model)
        folder, (case, series) = staged(choice, needed, folder)
        command = ["segment", *case] if case else ["demo"]
        command += ["--sequences", *needed, f"--model={model}", *[f"--grade={grade}"] * bool(grade)]
        return cls(folder, Origin(command, series), [f"--device={device}"], choice.parent_item)

    @classmethod
    def with_brain_mask_of(cls, result: SceneResult, device: str) -> "Run":
        """The run that made `result` once more, with its brain mask as it now is."""
        _check_trusted(result.origin)
        brain, grid, parent = result.brain_mask(), result.patient_grid, hierarchy.parent_of(result.node)
        folder = preferences.new_run_folder()
        nodes.save_array(brain, grid, folder / "brain.nrrd")
        return cls(
            folder, result.origin, [f"--device={device}", f"--brain-mask={folder / 'brain.nrrd'}"], lambda: parent
        )

    @property
    def arguments(self) -> list[str]:
        return [*self.origin.command, *self.options, f"--output={self.folder}", "--save-aligned", "--json"]

    def finish(self, job: Job) -> SceneResult:
        """Load the result. A run that failed or was cancelled leaves no folder behind."""
        outcome = only_outcome(job, self.folder)
        result = SceneResult.load(Path(outcome["folder"]), self.origin)
        hierarchy.file_under(self.parent_item(), result.all_nodes())
        return result


def _check_trusted(origin: Origin) -> None:
    """A scene may come from anyone, so it can't be what names a TorchScript file."""
    for value in (argument.partition("=")[2] or argument for argument in origin.command):
        if Path(value).suffix.lower() in TORCHSCRIPT_SUFFIXES and value not in preferences.own_models():
            raise InputError(
                "This result was made with a TorchScript file that you haven't added. Add it, if you trust it."
            )
