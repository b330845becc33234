"""Training or fine-tuning one model on a labelled cohort."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from SlicerPrepAblation.core.errors import InputError, about, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.drawn_slices import drawn_plane
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.card import Card, ModelPerGrade, Validation
from SlicerPrepAblation.models.click_card import ClickCard
from SlicerPrepAblation.models.click_weights import write_click_network
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.weights import load_networks, write_model
from SlicerPrepAblation.networks.clicknet import ClickNet
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.preprocessing.recipe import check_brain_is_used
from SlicerPrepAblation.reports.learning_curve import write_learning_curve
from SlicerPrepAblation.storage.atomic import check_unused, new_folder
from SlicerPrepAblation.storage.output_folder import workspace
from SlicerPrepAblation.training import new_card
from SlicerPrepAblation.training.click_plan import ClickPlan, click_recipe, click_settings
from SlicerPrepAblation.training.labelled_cases import (
    Inputs,
    LabelledCase,
    check_masks,
    in_scheme,
    scheme_to_learn,
    segment_notices,
)
from SlicerPrepAblation.training.leaks import Identifiers
from SlicerPrepAblation.training.runs import TrainingRun
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.training.splits import kept_apart, split_called, split_cases
from SlicerPrepAblation.training.store import CaseStore
from SlicerPrepAblation.training.validation import (
    BySubset,
    score_subsets,
    tuning_warning,
    validation_of,
    with_dice_before,
)
from SlicerPrepAblation.workflows.runner import Runner
from SlicerPrepAblation.workflows.training_stages import Stages

CLICK_BUDGET_SHARE = 0.25
DEFAULT_CLICK_STEPS = 1000


def find_training_cases(cohort: Path, labels: str, settings: Settings, on_progress: OnProgress = ignore) -> list[Case]:
    """Find a cohort's cases, where `labels` may name the segments of the settings or of their starting model."""
    return find_cases(cohort, labels, on_progress, new_card.scheme_of(settings, new_card.starting_model(settings)))


def train(
    cases: list[Case],
    output: Path,
    settings: Settings,
    *,
    device: str = "auto",
    command: str = "",
    click_steps: int | None = None,
    on_notice: Callable[[str], None] = ignore,
    on_progress: OnProgress = ignore,
) -> Card:
    """Train a model, score it on the validation cases and write it to `output`, which must not exist.

    Until then, preprocessed cases and a checkpoint lie in `<output>.training`, from which the same call resumes.
    `command` is recorded in the card. A starting model is scored too, and `on_notice` is told if it was the better.
    Its click network is trained for `click_steps`: by default a share of the model's steps, and with 0 not at all.
    """
    check_unused(output)
    chosen_device, folder = choose_device(device), _working_folder(output)
    stages = Stages(folder, runner := Runner(on_progress))
    run = _run_for(cases, settings, runner, on_notice)
    with workspace(folder):
        stages.prepare([run := stages.fitted(run)])
        for one in run.cases:
            for warning in (*one.case.warnings, *stages.example(run, one).record.warnings):
                on_notice(f"{one.name}: {warning}")
        plan = stages.plan(run, run.start, command, watched=run.scored)
        networks, curve = plan.train(folder, chosen_device, on_progress)
        predictor = Predictor.of_networks(plan.card, networks, chosen_device)
        scores = runner.all("Validating", lambda one: score_subsets(predictor, CaseStore(folder, one)), run.scored)
        validation = validation_of([one.case for one in run.scored], list(scores.values())) if scores else None
        if validation and run.start:
            validation = _compared_with(run.start, validation, run, stages, chosen_device.type, on_notice)
        assert plan.card.training
        outcome = {"steps_taken": curve[-1].step, "device": chosen_device.type}
        card = plan.card.model_copy(
            update={
                "about": run.card.about.model_copy(update={"name": run.card.about.name or output.resolve().name}),
                "training": plan.card.training.model_copy(update=outcome),
                "validation": validation,
            }
        ).shareable()
        steps = math.ceil(CLICK_BUDGET_SHARE * curve[-1].step) if click_steps is None else click_steps
        run = replace(run, card=card)
        clicks = None
        with _optional_click_network(on_notice):
            clicks = _learn_clicks(run, networks[None], steps, stages, chosen_device, command) if steps else None
        with new_folder(output) as temporary:
            write_model(card, networks, temporary)
            write_learning_curve(curve, temporary)
            with _optional_click_network(on_notice):
                if clicks:
                    write_click_network(*clicks, temporary)
    shutil.rmtree(folder)
    return card


def add_click_network(
    cases: list[Case],
    output: Path,
    settings: Settings,
    *,
    device: str = "auto",
    command: str = "",
    click_steps: int | None = None,
    on_notice: Callable[[str], None] = ignore,
    on_progress: OnProgress = ignore,
) -> None:
    """Copy the settings' starting model to `output` with a new click network, which learns from the training cases.

    The copy makes the same masks, and has the same fingerprint. A stopped call resumes as `train` does.
    """
    check_unused(output)
    start = new_card.starting_model(settings)
    if start is None or start.files.kind != "folder":
        raise InputError("A click network is added to a model folder. Name one with --from; 'models import' makes one.")
    chosen_device, folder = choose_device(device), _working_folder(output)
    stages = Stages(folder, runner := Runner(on_progress))
    run = _run_for(cases, settings, runner, on_notice)
    if (run.card.sequences, run.card.scheme) != (start.card.sequences, start.card.scheme):
        raise InputError(
            "The cohort has other sequences or segments than the model. Fine-tune the model on it instead."
        )
    about = run.card.about.model_copy(update={"name": start.card.about.name})
    run = replace(run, card=start.card.model_copy(update={"about": about}), scored=())
    steps = click_steps or settings.optimisation.steps or DEFAULT_CLICK_STEPS
    with workspace(folder):
        network = load_networks(start, chosen_device)[None]
        clicks = _learn_clicks(run, network, steps, stages, chosen_device, command)
        with new_folder(output) as temporary:
            for file in filter(Path.is_file, start.files.card.parent.iterdir()):
                shutil.copyfile(file, temporary / file.name)
            write_click_network(*clicks, temporary)
    shutil.rmtree(folder)


@contextmanager
def _optional_click_network(on_notice: Callable[[str], None]) -> Iterator[None]:
    """Turn a click network's failure into a notice, since the model itself may have taken days."""
    try:
        yield
    except InputError as error:
        raise_shortage(error)
        on_notice(f"The model is saved without a click network, which --clicks-only can add. It failed: {error}")


def _working_folder(output: Path) -> Path:
    return output.resolve().with_name(f"{output.resolve().name}.training")


def _learn_clicks(
    run: TrainingRun, segmenting: Network, steps: int, stages: Stages, device: torch.device, command: str
) -> tuple[ClickCard, ClickNet]:
    """Train a click network on the training cases of a run, whose card is that of the trained model."""
    assert run.optimisation
    settings = click_settings(steps, run.optimisation, run.card)
    run = replace(run, card=run.card.model_copy(update={"recipe": click_recipe(run.card.recipe)}), scored=())
    if not (whole := tuple(one for one in run.training if not drawn_plane(one.case))):
        raise InputError("A click network learns from whole masks, and these have only some slices. Add whole ones.")
    run = replace(run, training=whole)
    examples = [stages.example(run, one) for one in run.training]
    if not all(example.is_written for example in examples):
        stages.prepare([run])
    plan = ClickPlan(run.card, segmenting, settings, examples, run.start.files.card.parent if run.start else None)
    network = plan.train(stages.root, device, stages.runner.on_progress)
    record = new_card.training_record(list(run.training), settings, run.start, command)
    record = record.model_copy(update={"steps_taken": steps, "device": device.type})
    return plan.click_card.model_copy(update={"training": record}), network


def _run_for(cases: list[Case], settings: Settings, runner: Runner, on_notice: Callable[[str], None]) -> TrainingRun:
    """Read and split the cases, and refuse whatever of them or of the settings can't be trained."""
    start = new_card.starting_model(settings)
    cases = in_scheme(cases, new_card.scheme_of(settings, start))
    present = {sequence for case in split_cases(cases)[0] for sequence in case.scans}
    sequences = new_card.sequences_of(settings, start, present) or tuple(Sequence)
    for notice in new_card.sequence_notices(cases, start, sequences):
        on_notice(notice)
    inputs = Inputs(sequences, new_card.needs_of(settings, start, sequences))
    training, validation = _split(cases, inputs, start, runner, on_notice)
    scheme = scheme_to_learn(training, validation, settings.scheme, settings.binary_masks)
    card = new_card.card_for(settings, start, sequences, scheme)
    for notice in check_masks(training + validation) + segment_notices(training, scheme):
        on_notice(notice)
    for one in training + validation:
        with about(one.name):
            check_brain_is_used(card.recipe, is_given=bool(one.brain))
    if start and isinstance(start.card.grading, ModelPerGrade) and settings.grade != "separate":
        on_notice("Only the starting model's network for all patients is tuned. --grade separate makes one per grade.")
    if settings.grade != "none":
        new_card.check_grades(training)
    if settings.grade == "separate":
        card = card.model_copy(update={"grading": new_card.grade_rule(training)})
    layers = settings.start.layers if settings.start else None
    return TrainingRun(
        card=card,
        sequences=sequences,
        training=tuple(training),
        scored=tuple(validation),
        optimisation=settings.optimisation.completed(card.network, layers),
        start=start,
        layers=layers or "all",
    )


def _split(
    cases: list[Case], inputs: Inputs, start: Model | None, runner: Runner, on_notice: Callable[[str], None]
) -> tuple[list[LabelledCase], list[LabelledCase]]:
    """Read the training and validation cases. No validation patient is known to the model, even under another name."""
    training, validation = split_cases(cases)
    runner.all("Checking", inputs.of, training + validation)
    read = runner.all("Reading", lambda case: LabelledCase.of(case, inputs.of(case)), training + validation)
    tests = [case for case in cases if split_called(case.columns.get("split", "")) == "test"]
    identified = list(runner.all("Checking the test cases", _identified, tests).values())
    learnt, held_out = ([read[case.name] for case in side] for side in (training, validation))
    return kept_apart(learnt, held_out, identified, start.card if start else None, on_notice)


def _identified(case: Case) -> tuple[Case, Identifiers]:
    """Identify a test case by those of its scans that can be read; it need be neither whole nor at hand."""
    images = []
    for scan in case.scans.values():
        try:
            images.append(read_scan(scan))
        except InputError as error:
            raise_shortage(error)
    return case, Identifiers.of(case, images)


def _compared_with(
    start: Model, after: Validation, run: TrainingRun, stages: Stages, device: str, on_notice: Callable[[str], None]
) -> Validation:
    """Score the starting model as `segment` would run it, with its own sequences and recipe, and add its Dice."""
    predictor = Predictor.load(start, device)

    def score(labelled: LabelledCase) -> BySubset:
        own = LabelledCase.of(labelled.case, start.card.inputs_for(labelled.case))
        return score_subsets(predictor, CaseStore(stages.root, own), whole_only=True)

    try:
        scores = stages.runner.all("Scoring the starting model", score, run.scored)
    except InputError as error:
        on_notice(f"The starting model can't be scored, so it is not known whether fine-tuning helped. {error}")
        return after
    before = validation_of([one.case for one in run.scored], list(scores.values()))
    compared = with_dice_before(after, run.card, before, start.card)
    if warning := tuning_warning(compared):
        on_notice(warning)
    return compared
