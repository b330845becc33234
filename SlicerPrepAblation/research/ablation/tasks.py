"""The work that a study hands out. A task leaves its product in the store, and does nothing if it is there.

So any task may be lost, killed or repeated. A failure that concerns only its own case or model is returned as a
`Failed`.
"""

import functools
import hashlib
import logging.handlers
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk
import torch

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import LOG, InputError, cause_of, raise_shortage
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.core.schema import Schema, read_stored, write_stored
from SlicerPrepAblation.core.sequences import REFERENCE_ORDER, Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.evaluation.scores import Scores, score_mask
from SlicerPrepAblation.evaluation.statistics.divergence import mean_divergences
from SlicerPrepAblation.forensics.thumbnail import thumbnail
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.weights import load_networks, write_model
from SlicerPrepAblation.preprocessing.recipe import Steps
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.reports.learning_curve import write_learning_curve
from SlicerPrepAblation.research.audit.stripping import StrippingCheck
from SlicerPrepAblation.research.audit.volume import Findings, audit_volume
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.storage.files import cached_file, cached_folder, digest
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.store import CaseStore, KnownCase, Sequences

Product = TypeVar("Product")
REFERENCE = "reference.nii.gz"
# Seeds and thread counts belong to the whole process, and a Dask worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Failed:
    cause: str


class Description(Schema):
    """Of an example: a digest of its images, and how well their histograms tell the lesion from healthy brain."""

    images: str
    divergences: dict[str, float]


class Scored(Schema):
    scores: dict[RegionKey, Scores]
    seconds: float
    device: str


@contextmanager
def single_threaded() -> Iterator[None]:
    """Sums then have one order, so scores don't depend on where a task ran."""
    with _ONE_AT_A_TIME:
        before = torch.get_num_threads(), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        torch.set_num_threads(1)
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before[0])
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before[1])


def perform(root: Path, version: str, task: Callable[[], Product]) -> Product | Failed:
    if version != __version__ or not root.is_dir():
        raise InputError(
            f"A worker has PrepAblation {__version__} where the study has {version}, or doesn't see {root}. "
            "All workers need the same release, and the cohort and the output under the same paths."
        )
    with single_threaded():
        return attempt(task)


def perform_elsewhere(
    root: Path, version: str, task: Callable[[], Product]
) -> tuple[Product | Failed, list[logging.LogRecord]]:
    """Also returns what the task logged, for the log of the process that handed it out."""
    collected, thread = logging.handlers.BufferingHandler(sys.maxsize), threading.get_ident()
    collected.addFilter(lambda record: record.thread == thread)
    LOG.setLevel(logging.DEBUG)
    LOG.addHandler(collected)
    try:
        return perform(root, version, task), collected.buffer
    finally:
        LOG.removeHandler(collected)


def attempt(task: Callable[[], Product]) -> Product | Failed:
    """A case is never dropped for what is the machine's fault, or the results would depend on the machine."""
    try:
        return task()
    except OSError:
        raise
    except Exception as error:
        raise_shortage(error)
        return Failed(cause_of(error))


def identify(case: Case, sequences: set[Sequence]) -> KnownCase:
    return KnownCase.of(case, [s for s in Sequence if s in sequences and s in case.scans] or sorted(sequences))


def observe(root: Path, known: KnownCase, sequences: Sequences, steps: Steps, step: LearningStep) -> Observation:
    return CaseStore(root, known).observe(sequences, steps, step)


def prepare(root: Path, known: KnownCase, inputs: list[tuple[Sequences, Steps]]) -> list[Description | Failed]:
    """All of one case's examples, so that its scans are read once."""
    store = CaseStore(root, known)
    return [attempt(functools.partial(_described, store, *one)) for one in inputs]


def _described(store: CaseStore, sequences: Sequences, recipe: Steps) -> Description:
    example = store.example(sequences, recipe)
    if not (path := example.folder / "description.json").exists():
        write_image(read_reference(store.known.case).image(), example.folder / REFERENCE, like=store.known.drawn_scan)
        images = hashlib.sha256(example.voxels.data).hexdigest()
        with cached_file(path) as draft:
            write_stored(Description(images=images, divergences=mean_divergences(*example.tissues())), draft)
    return read_stored(Description, path)


def audit(root: Path, known: KnownCase) -> list[tuple[Sequence, Findings, np.ndarray | None]]:
    """Each scan's findings and thumbnail."""
    store, is_stripped, found = CaseStore(root, known), StrippingCheck(), []
    for sequence in (one for one in REFERENCE_ORDER if one in known.scans):
        name = digest([known.scans[sequence], known.case.scans[sequence].series_names, __version__])[:32]
        if not (folder := root / "audits" / name).is_dir():
            image, scan = store.scan(sequence)
            findings, _ = audit_volume(known.case.scans[sequence], image, scan, is_stripped)
            with cached_folder(folder) as draft:
                write_stored(findings, draft / "findings.json")
                if (small := thumbnail(image, scan.background)) is not None:
                    np.save(draft / "thumbnail.npy", small)
        saved = np.load(folder / "thumbnail.npy") if (folder / "thumbnail.npy").exists() else None
        found.append((sequence, read_stored(Findings, folder / "findings.json"), saved))
    return found


def train(root: Path, plan: Plan, device: str) -> Model:
    folder, checkpoints = root / "models" / plan.key, root / "checkpoints" / plan.key
    if not folder.is_dir():
        networks, curve = plan.train(checkpoints, choose_device(device), ignore)
        with cached_folder(folder) as draft:
            write_model(plan.card, networks, draft)
            write_learning_curve(curve, draft)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return open_model(folder)


def score_folder(root: Path, model: Model, card: Card, example: Example) -> Path:
    inputs = [model.fingerprint, card.prediction.model_dump(), example.folder.name, example.grade]
    return root / "scores" / digest(inputs)[:32]


def score(
    root: Path, model: Model, card: Card, sequences: Sequences, cases: list[tuple[KnownCase, Example]], device: str
) -> list[Scored | Failed]:
    """`card` is the model's with the arm's changes, and `sequences` are those that the examples have."""
    chosen = choose_device(device)
    predictor = functools.cache(lambda: Predictor(card, load_networks(model, chosen), chosen))
    ignored = card.scheme.not_assessable(sequences) if card.needs_one_of else ()

    def scored(known: KnownCase, example: Example) -> Scored:
        if not (folder := score_folder(root, model, card, example)).is_dir():
            ready, prepared = predictor(), example.prepared().with_blanks([s not in sequences for s in card.sequences])
            started = time.perf_counter()
            mask = ready.predict(prepared, example.grade, ignored).mask
            seconds = time.perf_counter() - started
            placed = CaseStore(root, known).reference(sequences, card.recipe)
            record = Scored(scores=score_mask(mask, placed, ignored), seconds=seconds, device=chosen.type)
            # Arms may have different reference scans, so all masks are kept where the reference mask was drawn.
            back = read_reference(known.case).grid.ijk_to_lps @ np.linalg.inv(placed.grid.ijk_to_lps)
            with cached_folder(folder) as draft:
                write_image(
                    Grid.from_affine(mask.grid.size, back @ mask.grid.ijk_to_lps).image(mask.labels),
                    draft / MASK,
                    like=known.drawn_scan,
                )
                write_stored(record, draft / "scores.json")
        return read_stored(Scored, folder / "scores.json")

    return [attempt(functools.partial(scored, *one)) for one in cases]
