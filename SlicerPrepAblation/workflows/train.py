"""From a labelled cohort to a model folder."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from SlicerPrepAblation.core.errors import InputError, about, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.card import Card, ModelPerGrade, Validation
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.weights import write_model
from SlicerPrepAblation.preprocessing.recipe import check_brain_is_used, fit_recipe
from SlicerPrepAblation.reports.learning_curve import write_learning_curve
from SlicerPrepAblation.storage.files import check_unused, new_folder
from SlicerPrepAblation.storage.workspace import workspace
from SlicerPrepAblation.training import new_card as drafting
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.leaks import Marks
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.training.splits import hold_out, kept_apart, split_called, split_cases
from SlicerPrepAblation.training.store import CaseStore, KnownCase, Sequences, check_masks
from SlicerPrepAblation.training.validation import BySubset, score_case, validation_of

Done = TypeVar("Done")


def train(
    cases: list[Case],
    output: Path,
    settings: Settings,
    *,
    device: str = "auto",
    command: str = "",
    on_notice: Callable[[str], None] = ignore,
    on_progress: OnProgress = ignore,
) -> Card:
    """Train a model, score it on the validation cases and write it to `output`, which must not exist.

    Until then, preprocessed cases and a checkpoint lie in `<output>.training`, from which the same call resumes.
    `command` is recorded in the card.
    """
    check_unused(output)
    chosen_device, start = choose_device(device), drafting.starting_model(settings)
    present = {sequence for case in split_cases(cases)[0] for sequence in case.scans}
    sequences = drafting.sequences_of(settings, start, present) or tuple(Sequence)
    training, validation = _split(
        cases, sequences, drafting.needs_of(settings, start, sequences), start, on_notice, on_progress
    )
    card = drafting.draft_card(settings, start, sequences, drafting.regions_of(settings, training, validation))
    for warning in check_masks(training + validation):
        on_notice(warning)
    for known in training + validation:
        with about(known.case.name):
            check_brain_is_used(card.recipe, is_given=bool(known.brain))
    if start and isinstance(start.card.grading, ModelPerGrade) and settings.grade != "separate":
        on_notice("Only the starting model's network for all patients is tuned. --grade separate makes one per grade.")
    if settings.grade != "none":
        drafting.check_grades(training)
    if settings.grade == "separate":
        card = card.model_copy(update={"grading": drafting.grade_rule(training)})
    optimisation = settings.optimisation.completed(card.network, settings.start.layers if settings.start else None)
    learning, held_out = hold_out(training, optimisation.seed) if optimisation.patience else (training, validation)

    folder = output.resolve().with_name(f"{output.resolve().name}.training")
    with workspace(folder):
        card, examples = _prepare(card, training, validation, folder, on_progress)
        for known in training + validation:
            for warning in (*known.case.warnings, *examples[known.case.name].record.warnings):
                on_notice(f"{known.case.name}: {warning}")
        plan = Plan(
            card,
            optimisation,
            [examples[known.case.name] for known in learning],
            [examples[known.case.name] for known in held_out],
            start=start,
            layers=settings.start.layers if settings.start else "all",
        )
        networks, curve = plan.train(folder, chosen_device, on_progress)
        record = drafting.training_record(training, optimisation, start, command).model_copy(
            update={"steps_taken": curve[-1].step, "device": chosen_device.type}
        )
        card = card.model_copy(
            update={
                "about": card.about.model_copy(update={"name": card.about.name or output.resolve().name}),
                "training": record,
                "validation": _validate(Predictor(card, networks, chosen_device), validation, folder, on_progress),
            }
        ).shareable()
        with new_folder(output) as draft:
            write_model(card, networks, draft)
            write_learning_curve(curve, draft)
    shutil.rmtree(folder)
    return card


def _each(
    task: str, cases: list[KnownCase], work: Callable[[KnownCase], Done], on_progress: OnProgress
) -> Iterator[Done]:
    for done, known in enumerate(cases):
        on_progress(Progress(task, done, len(cases), known.case.name))
        with about(known.case.name):
            yield work(known)


def _split(
    cases: list[Case],
    sequences: Sequences,
    needs: Sequences,
    start: Model | None,
    on_notice: Callable[[str], None],
    on_progress: OnProgress,
) -> tuple[list[KnownCase], list[KnownCase]]:
    """Training and validation cases. No validation patient is known to the model, even under another name."""
    training, validation = split_cases(cases)
    for case in training + validation:
        with about(case.name):
            case.check(case.inputs(sequences, needs))
    known: list[KnownCase] = []
    for case in training + validation:
        on_progress(Progress("Reading", len(known), len(training + validation), case.name))
        with about(case.name):
            known.append(KnownCase.of(case, case.inputs(sequences, needs)))

    tests = [case for case in cases if split_called(case.columns.get("split", "")) == "test"]
    return kept_apart(
        known[: len(training)],
        known[len(training) :],
        list(_marked(tests, on_progress)),
        start.card if start else None,
        on_notice,
    )


def _marked(tests: list[Case], on_progress: OnProgress) -> Iterator[tuple[Case, Marks]]:
    """Test cases need be neither whole nor at hand."""
    for done, case in enumerate(tests):
        on_progress(Progress("Checking the test cases", done, len(tests), case.name))
        images = []
        for scan in case.scans.values():
            try:
                images.append(read_scan(scan))
            except InputError as error:
                raise_shortage(error)
        yield case, Marks.of(case, images)


def _prepare(
    card: Card, training: list[KnownCase], validation: list[KnownCase], folder: Path, on_progress: OnProgress
) -> tuple[Card, dict[str, Example]]:
    """The card with its recipe fitted, and each case's example. A bad validation case is so found before training."""
    recipe = fit_recipe(
        card.recipe,
        lambda steps, step: _each(
            "Fitting the recipe",
            training,
            lambda k: CaseStore(folder, k, card.needs_one_of).observe(card.sequences, steps, step),
            on_progress,
        ),
    )

    def prepare(known: KnownCase) -> tuple[str, Example]:
        example = CaseStore(folder, known, card.needs_one_of).example(card.sequences, recipe)
        return known.case.name, replace(example, grade=known.case.grade if card.grading else None)

    return card.model_copy(update={"recipe": recipe}), dict(
        _each("Preparing", training + validation, prepare, on_progress)
    )


def _validate(predictor: Predictor, cases: list[KnownCase], folder: Path, on_progress: OnProgress) -> Validation | None:
    def score(known: KnownCase) -> BySubset:
        return score_case(predictor, CaseStore(folder, known, predictor.card.needs_one_of))

    scores = list(_each("Validating", cases, score, on_progress))
    return validation_of([known.case for known in cases], scores) if cases else None
