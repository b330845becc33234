"""From a labelled cohort to a model folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import safetensors.torch
import torch

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.files import digest, flush
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.references import read_reference
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.volumes import fingerprint
from SlicerPrepAblation.errors import InputError, about
from SlicerPrepAblation.metrics.scores import score_mask, summarise
from SlicerPrepAblation.models.card import Card, Training, Validation
from SlicerPrepAblation.models.locations import CARD, WEIGHTS
from SlicerPrepAblation.models.predictor import Predictor, build_network, choose_device
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.schema import write_stored
from SlicerPrepAblation.training.examples import Example, mapped
from SlicerPrepAblation.training.loop import fit
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.versions import versions

MIN_MASK_INSIDE = 0.5
VALIDATION_METHOD = (
    "Means over the validation cases, which the weights were not trained on, each scored on its reference "
    "mask's own grid. Empty masks follow BraTS 2023."
)


def train(
    cases: list[Case],
    output: Path,
    settings: Settings,
    *,
    device: str = "auto",
    command: str = "",
    on_progress: OnProgress = ignore,
) -> Card:
    """Train a model, score it on the validation cases and write it to `output`, which must not exist.

    Until then, preprocessed cases and a checkpoint lie in `<output>.training`, from which the same call resumes.
    `command` is recorded in the card.
    """
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} already exists, and a model is never overwritten. Choose another --output.")
    chosen_device = choose_device(device)
    training, validation = split_cases(cases, settings.optimisation.seed)
    card = _draft_card(training, validation, settings, command, output.name)

    with _workspace(output) as workspace:
        examples = _prepare(training, validation, card, workspace, on_progress)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.optimisation.seed)
            network = build_network(card, chosen_device)
        run = digest([[example.folder.name for example in examples], card.network.widths, card.training.optimisation])
        fit(network, examples, settings.optimisation, workspace / f"{run}.pt", on_progress)
        if validation:
            card = card.model_copy(update={"validation": _validate(Predictor(card, network), validation, on_progress)})

        draft = workspace / "model"
        draft.mkdir(exist_ok=True)
        weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
        (draft / WEIGHTS).write_bytes(safetensors.torch.save(weights))
        write_stored(card, draft / CARD)
        for path in draft.iterdir():
            flush(path)
        if output.exists():
            output.rmdir()
        draft.rename(output)
    return card


def _draft_card(training: list[Case], validation: list[Case], settings: Settings, command: str, name: str) -> Card:
    sequences = settings.sequences or tuple(s for s in Sequence if any(s in case.scans for case in training))
    for case in training + validation:
        with about(case.name):
            case.check(sequences or tuple(Sequence))
    with about(training[0].name):
        target = read_reference(training[0]).target
    return Card(
        about=settings.about.model_copy(update={"name": settings.about.name or name}),
        sequences=sequences,
        regions=target.regions,
        recipe=settings.recipe,
        network=settings.network,
        prediction=settings.prediction,
        training=Training(
            command=command,
            optimisation=settings.optimisation.model_dump(mode="json"),
            patients=_patients(training),
            versions=versions(),
        ),
    )


def _patients(cases: list[Case]) -> tuple[str, ...]:
    return tuple(sorted({case.patient for case in cases}))


@contextmanager
def _workspace(output: Path) -> Iterator[Path]:
    """A folder for one run at a time, which is removed once the run has succeeded."""
    folder = output.resolve().with_name(f"{output.resolve().name}.training")
    marker = folder / "made-by-prepablation"
    if folder.exists() and any(folder.iterdir()) and not marker.exists():
        raise InputError(f"{folder} is needed for working files, but holds others. Choose another --output.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    try:
        with filelock.FileLock(folder / "lock", timeout=0):
            yield folder
    except filelock.Timeout as error:
        raise InputError(f"Another run is training {output}. Wait for it, or choose another --output.") from error
    finally:
        mapped.cache_clear()
    shutil.rmtree(folder)


def _prepare(
    training: list[Case], validation: list[Case], card: Card, workspace: Path, on_progress: OnProgress
) -> list[Example]:
    """The training examples. Validation cases are prepared too, so that a bad one is found before training."""
    cases = training + validation
    examples: list[Example] = []
    owners: dict[str, Case] = {}
    recipe = card.model_dump(mode="json", include={"recipe", "sequences"})
    for done, case in enumerate(cases):
        on_progress(Progress("Preparing", done, len(cases), case.name))
        with about(case.name):
            images, brain, reference = case.read(card.sequences), case.read_brain(), read_reference(case)
            if reference.target != card.target:
                raise InputError("the cohort mixes glioma masks with binary ones. Train on one kind.")
            scans = digest([fingerprint(image) for image in images.values()])
            if (twin := owners.setdefault(scans, case)) in training and done >= len(training):
                raise InputError(f"it has the same scans as the training case {twin.name}. Remove one of them.")
            masks = [fingerprint(mask) for mask in (reference.image(), brain) if mask is not None]
            example = Example(workspace / digest([recipe, scans, *masks]))
            if not example.is_written:
                _write_example(example, Study(images, brain), reference, card)
        examples.append(example)
    return examples[: len(training)]


def _write_example(example: Example, study: Study, reference: Mask, card: Card) -> None:
    run_recipe(card.recipe, study)
    mask = reference.on(study.grid)
    inside_ml = int((mask.labels[study.brain_on(study.grid)] > 0).sum()) * study.grid.voxel_ml
    if inside_ml < MIN_MASK_INSIDE * int((reference.labels > 0).sum()) * reference.grid.voxel_ml:
        raise InputError(
            "most of the reference mask lies outside the brain. "
            f"Check that it is this case's, and that it lies on the {study.reference.sequence.name} in Slicer."
        )
    example.write(study.channels(card.sequences), list(mask.regions().values()))


def _validate(predictor: Predictor, cases: list[Case], on_progress: OnProgress) -> Validation:
    scores = []
    for done, case in enumerate(cases):
        on_progress(Progress("Validating", done, len(cases), case.name))
        with about(case.name):
            study = Study(case.read(predictor.card.sequences), case.read_brain())
            run_recipe(predictor.card.recipe, study)
            scores.append(score_mask(predictor.predict(study), read_reference(case)))
    return Validation(method=VALIDATION_METHOD, patients=_patients(cases), scores=summarise(scores))
