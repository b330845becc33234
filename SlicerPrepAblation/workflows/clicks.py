"""Making a segmented case ready for clicks, and answering those that come from Slicer."""

import functools
import warnings
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.clicks import BACKGROUND, Click
from SlicerPrepAblation.core.errors import InputError, InputWarning, about
from SlicerPrepAblation.core.label_schemes import WT
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.inference.corrector import Corrector
from SlicerPrepAblation.io.click_exchange import read_question, write_answer
from SlicerPrepAblation.io.volumes import ImageFile
from SlicerPrepAblation.models.click_card import ClickCard, read_click_card, read_click_model
from SlicerPrepAblation.models.click_files import CLICK_CARD, has_click_network
from SlicerPrepAblation.models.locations import BUNDLED, bundled_models, find_model
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.preprocessing.recipe import run_steps
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.strip import Strip
from SlicerPrepAblation.preprocessing.steps.unpad import Unpad
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import file_digest, has_digest

MIN_USEFUL_STEPS = 200
_HOW_TO_ADD = (
    "Give --model with any model for these segments that has one. 'prepablation train' makes such a model, and with "
    "'--from MODEL --clicks-only' it adds a click network to one that it can fine-tune."
)


def corrector_for(case_folder: Path, result: Result, model: str = "") -> Corrector:
    """Return the corrector of a segmented case, with the click network of `model` or else of the case's own model.

    The last one is kept, so that a process which answers click after click reads the scans only once.
    """
    with about(result.case):
        folder = _network_folder(case_folder, result, model)
        return _corrector(case_folder.resolve(), (result.key, result.created), folder, file_digest(folder / CLICK_CARD))


def apply_clicks(
    case_folder: Path, result: Result, mask: Mask, clicks: dict[int, Click], painted: np.ndarray | None, model: str = ""
) -> tuple[Mask, list[str]]:
    """Return a case's mask after each of a table's clicks in turn, with any warnings. `painted` voxels are kept."""
    corrector = corrector_for(case_folder, result, model)
    with about(result.case):
        corrected = corrector.after_all(mask, list(clicks.values()), painted=painted)
    notices = []
    if strays := [str(row) for row, click in clicks.items() if _is_stray(click, corrector)]:
        notices.append(f"Clicks outside the brain added only their own voxel. Check row {', '.join(strays[:10])}.")
    if np.array_equal(corrected.labels, mask.labels):
        notices.append("The clicks changed nothing. Check that they are in RAS millimetres.")
    return corrected, notices


def _is_stray(click: Click, corrector: Corrector) -> bool:
    return click.segment != BACKGROUND and corrector.is_outside_brain(click)


def answer(case_folder: Path, exchange: Path, model: str = "") -> None:
    """Answer the question that Slicer left in the folder `exchange`. Without one, only get ready for the first."""
    corrector = corrector_for(case_folder, read_result(case_folder), model)
    if question := read_question(exchange):
        mask, clicks, first, painted = question
        write_answer(corrector.after_all(mask, clicks, first, painted).labels, exchange)
        if any(_is_stray(click, corrector) for click in clicks[first:]):
            warnings.warn("That is outside the brain mask, so only the clicked voxel is added.", InputWarning, 1)


def _network_folder(case_folder: Path, result: Result, model: str) -> Path:
    """Find the click network. For a model that has none, a bundled one with the same segments stands in."""

    def suits(folder: Path) -> bool:
        return has_click_network(folder) and read_click_card(folder).suits(result.scheme, set(result.inputs))

    if model:
        if not has_click_network(folder := find_model(model).card.parent):
            raise InputError(f"the model {model} has no click network. {_HOW_TO_ADD}")
        if not suits(folder):
            raise InputError(f"the click network of {model} is for other segments or sequences. Give another --model.")
        return folder
    folder = next(filter(suits, [case_folder, *(BUNDLED / name for name in bundled_models())]), case_folder)
    if not suits(folder) and result.is_only_core:
        raise InputError("its click network needs a T2 or FLAIR. Paint the correction, or segment it with one of them.")
    if not suits(folder):
        raise InputError(f"its model, {result.model.name}, has no click network. {_HOW_TO_ADD}")
    if folder != case_folder and not result.model.is_bundled:
        warnings.warn(
            f"The model {result.model.name} has no click network, so that of the bundled model {folder.name} is used.",
            InputWarning,
            stacklevel=1,
        )
    return folder


@functools.lru_cache(1)
def _corrector(case_folder: Path, _result_identity: object, network_folder: Path, _network_digest: str) -> Corrector:
    result, model = read_result(case_folder), read_click_model(network_folder)
    training = model.card.training
    if training and not training.started_from and (training.steps_taken or MIN_USEFUL_STEPS) < MIN_USEFUL_STEPS:
        notice = f"The click network was trained for only {training.steps_taken} steps. Check each change closely."
        warnings.warn(notice, InputWarning, 1)
    ignored = (*[WT] * (WT in result.model.left_out), *model.card.scheme.not_assessable(result.inputs))
    return Corrector(model, _prepared(case_folder, result, model.card), ignored)


def _prepared(case_folder: Path, result: Result, card: ClickCard) -> Prepared:
    """Take the aligned scans through the rest of the network's recipe, with the brain mask that the result has."""

    def read(name: str) -> sitk.Image:
        if name not in result.files or not has_digest(case_folder / name, result.files[name]):
            raise InputError(
                f"clicks need its scans, and {name} is missing or has changed. Segment it again with --save-aligned."
            )
        return ImageFile(case_folder / name).read()

    sequences = [sequence for sequence in card.sequences if sequence in result.inputs]
    state = CaseState(map_in_threads(lambda sequence: read(file_names.aligned_scan(sequence)), sequences))
    for step in card.recipe:
        if isinstance(step, Strip) and file_names.BRAIN_MASK in result.files:
            brain = sitk.Cast(read(file_names.BRAIN_MASK), sitk.sitkFloat32)
            state.set_brain(state.grid.sample(brain) > 0.5, crop=step.crop)
        elif not isinstance(step, Align | Unpad):
            next(run_steps((step,), state))
    return state.prepared(card.sequences)
