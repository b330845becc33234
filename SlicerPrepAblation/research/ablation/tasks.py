"""The tasks that only an experiment has: auditing, describing examples, and keeping every model and mask.

A task leaves its product in the store and does nothing if it is there, so any task may be lost, killed or repeated.
"""

import functools
import hashlib
import shutil
from pathlib import Path

import numpy as np

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.core.sequences import Sequence, in_order, in_reference_order, reference_sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.drawn_slices import check_is_whole
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.evaluation.scores import Scores
from SlicerPrepAblation.evaluation.statistics.divergence import mean_divergences
from SlicerPrepAblation.forensics.thumbnail import thumbnail
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.io.dicom.history import identity_of
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.weights import load_networks, write_model
from SlicerPrepAblation.reports.learning_curve import write_learning_curve
from SlicerPrepAblation.research.audit.cohort import Audited
from SlicerPrepAblation.research.audit.stripping import StrippingCheck
from SlicerPrepAblation.research.audit.volume import Findings, audit_volume
from SlicerPrepAblation.storage.atomic import cached_file, cached_folder
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.storage.schema import Schema, read_stored, write_stored
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.store import CaseStore
from SlicerPrepAblation.training.validation import score_case
from SlicerPrepAblation.workflows.runner import Failed, attempt

REFERENCE = "reference.nii.gz"

# The cases to score, by their `score_folder`.
CasesByFolder = dict[Path, tuple[LabelledCase, Example]]


class Description(Schema):
    """A digest of an example's images, and how well their histograms tell the lesion from healthy brain."""

    images: str
    divergences: dict[str, float]


class Scored(Schema):
    """One model's scores on one case, with the seconds and the device that predicting took."""

    scores: dict[RegionKey, Scores]
    seconds: float
    device: str


def read(sequences: set[Sequence], case: Case) -> LabelledCase:
    """Read a case's reference mask, and those that it has of the sequences that any arm needs."""
    check_is_whole(case)
    return LabelledCase.of(case, in_order(sequences & case.scans.keys()) or sorted(sequences))


def describe(root: Path, labelled: LabelledCase, example: Example) -> Description:
    """Describe an example, and put a copy of its reference mask beside it for the output."""
    if not (path := example.folder / "description.json").exists():
        write_image(read_reference(labelled.case).image(), example.folder / REFERENCE, like=labelled.drawn_scan)
        images = hashlib.sha256(example.voxels.data).hexdigest()
        tissues = example.tissues(_brain_in_whole_head(CaseStore(root, labelled), example))
        with cached_file(path) as temporary:
            write_stored(Description(images=images, divergences=mean_divergences(*tissues)), temporary)
    return read_stored(Description, path)


def _brain_in_whole_head(store: CaseStore, example: Example) -> np.ndarray | None:
    """Find the brain on the example's grid if no step of its recipe had to, so that air and skull don't pass for it."""
    if {record.step for record in example.record.steps} & {"align", "atlas", "crop", "strip"}:
        return None
    try:
        _, scan = store.scan(reference_sequence(store.labelled.scans))
        return None if scan.is_stripped else example.record.grid.sample(scan.brain) > 0.5
    except InputError:  # The scan is of no head.
        return None


def audit(root: Path, labelled: LabelledCase) -> list[Audited]:
    """Audit each of a case's scans, and keep its findings and thumbnail in the store."""
    store, is_stripped, found = CaseStore(root, labelled), StrippingCheck(), []
    for sequence in in_reference_order(labelled.scans):
        source = labelled.case.scans[sequence]
        name = digest([labelled.scans[sequence], source.series_names, __version__])[:32]
        if not (folder := root / "audits" / name).is_dir():
            image, scan = store.scan(sequence)
            findings, _ = audit_volume(source, image, scan, is_stripped)
            with cached_folder(folder) as temporary:
                write_stored(findings, temporary / "findings.json")
                if (small := thumbnail(image, scan.background)) is not None:
                    np.save(temporary / "thumbnail.npy", small)
        saved = np.load(folder / "thumbnail.npy") if (folder / "thumbnail.npy").exists() else None
        findings = read_stored(Findings, folder / "findings.json")
        found.append(Audited(labelled.case, sequence, sequence.name, findings, saved, identity_of(source)))
    return found


def train(root: Path, plan: Plan, device: str) -> Model:
    """Train the model of a plan, going on from any checkpoint, and keep it in the store."""
    folder, checkpoints = root / "models" / plan.key, root / "checkpoints" / plan.key
    if not folder.is_dir():
        networks, curve = plan.train(checkpoints, choose_device(device), ignore)
        with cached_folder(folder) as temporary:
            write_model(plan.card, networks, temporary, export=False)
            write_learning_curve(curve, temporary)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return open_model(folder)


def score_folder(root: Path, model: Model, card: Card, example: Example) -> Path:
    """Return the folder in the store for a model's mask and scores on an example."""
    inputs = [model.fingerprint, card.prediction.model_dump(), example.folder.name, example.grade]
    return root / "scores" / digest(inputs)[:32]


def score(
    root: Path, model: Model, card: Card, inputs: Inputs, cases: CasesByFolder, device: str
) -> dict[Path, Scored | Failed]:
    """Score a model on cases, and keep its masks. `card` is the model's, with the arm's changes."""
    chosen = choose_device(device)
    predictor = functools.cache(lambda: Predictor.of_networks(card, load_networks(model, chosen), chosen))

    def scored(folder: Path, labelled: LabelledCase, example: Example) -> Scored:
        if not folder.is_dir():
            # A model that needs all of its sequences is scored on every region, whichever sequences those are.
            ignored = card.not_assessable(labelled.case.inputs(*inputs)) if card.needs_one_of else ()
            store = CaseStore(root, labelled)
            mask, scores, seconds = score_case(predictor(), store, inputs, example.prepared(), ignored)
            # Arms may have different reference scans, so all masks are kept where the reference mask was drawn.
            placed = store.reference(inputs, card.recipe).grid
            back = read_reference(labelled.case).grid.ijk_to_lps @ np.linalg.inv(placed.ijk_to_lps)
            image = Grid.from_affine(mask.grid.size, back @ mask.grid.ijk_to_lps).image(mask.labels)
            with cached_folder(folder) as temporary:
                write_image(image, temporary / MASK, like=labelled.drawn_scan)
                write_stored(Scored(scores=scores, seconds=seconds, device=chosen.type), temporary / "scores.json")
        return read_stored(Scored, folder / "scores.json")

    return {
        folder: attempt(functools.partial(scored, folder, *cases[folder]), stops_on_shortage=True) for folder in cases
    }
