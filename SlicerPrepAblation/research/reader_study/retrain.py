"""Fine-tuning a model on what the raters accepted, and judging it on patients that neither model has seen."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from SlicerPrepAblation.core.choices import DEFAULT_MARGIN
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison, Verdict
from SlicerPrepAblation.evaluation.statistics.recommendation import Recommendation, with_interval
from SlicerPrepAblation.evaluation.statistics.score_table import NOT_TRAINED, scores_in_rows
from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.models.card import Card, Provenance
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.research.reader_study.cohort import (
    COHORT,
    ChosenMask,
    accepted_masks,
    reference_mask,
    write_cohort,
)
from SlicerPrepAblation.research.reader_study.key import Responses
from SlicerPrepAblation.results.provenance import how_learnt
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.file_names import SCORES
from SlicerPrepAblation.storage.output_folder import write_files
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.training.splits import split_called
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.runner import Runner
from SlicerPrepAblation.workflows.segment import segment
from SlicerPrepAblation.workflows.train import train

HELD_OUT_SHARE = 1 / 3
BEFORE, AFTER = "before", "after"


@dataclass(frozen=True)
class Retrained:
    """A fine-tuned model and its comparison. `scores` has a row for each held-out case, model and region."""

    folder: Path
    model: Path
    headline: str
    notices: list[str]
    comparisons: list[Comparison]
    scores: list[dict]
    set_aside: list[Path]


def retrain(
    responses: Responses,
    settings: Settings,
    *,
    held_out: Collection[str] = (),
    device: str = "auto",
    command: str = "",
    on_notice: Callable[[str], None] = ignore,
    on_progress: OnProgress = ignore,
) -> Retrained:
    """Fine-tune a model on a review's accepted masks, and compare it before and after on held-out patients.

    `held_out` names those patients; by default, they are drawn by lot. The work is done in a folder of `retrained` that
    is named after the masks and settings, so that the same call resumes.
    """
    assert settings.start
    start, key = open_model(settings.start.model), responses.key
    name = start.card.about.name
    if not key.scheme.includes(start.card.scheme):
        raise InputError(
            f"The model {name} segments {', '.join(start.card.regions)}, and these masks are of "
            f"{', '.join(key.regions)}. Choose a model for them."
        )
    accepted, notices = accepted_masks(responses), list[str]()
    cases, references = _usable(responses, start.card, notices, on_progress)
    training, testing = _split(cases, accepted, references, held_out, key.id)
    chosen = training | testing
    splits = dict.fromkeys(training, "train") | dict.fromkeys(testing, "validation")
    masks = [[case, one.mask, one.correction and one.correction.file.parent.name] for case, one in chosen.items()]
    run = digest([masks, splits, start.fingerprint, settings.model_dump(mode="json")])[:8]
    folder = responses.folder / "retrained" / run
    model = folder / f"tuned-{run}"

    if not (folder / "cohort").exists():
        write_cohort(responses, chosen, folder / "cohort", splits, on_progress, start.card.scheme)
    cohort = find_cases(folder / "cohort" / COHORT, scheme=start.card.scheme)
    if not model.exists():
        description = f"{name}, fine-tuned on {len(training)} accepted or corrected masks."
        tuned = settings.model_copy(update={"about": Provenance(description=description)})
        train(cohort, model, tuned, device=device, command=command, on_notice=on_notice, on_progress=on_progress)

    tested, scores = [case for case in cohort if case.name in testing], list[dict]()
    for arm, own in ((BEFORE, settings.start.model), (AFTER, model)):
        scores += _scores(tested, arm, own, folder / arm, device, on_progress)
    notices += _caveats(cases, training, testing, start.card)
    return _write_report(folder, model, f"Before and after fine-tuning {name}", scores, notices)


def _usable(
    responses: Responses, card: Card, notices: list[str], on_progress: OnProgress
) -> tuple[dict[str, Case], dict[str, ChosenMask]]:
    """Find the cases that the model can be run on, and the reference mask of each that it was not trained on."""

    def was_trained_on(case: Case) -> bool:
        images = {s: read_scan(scan) for s, scan in case.scans.items() if s.is_standard or s in card.sequences}
        return bool(how_learnt(card.training, case, images))

    cases, reviewed = {}, responses.cases()
    trained_on = Runner(on_progress).all("Checking", was_trained_on, reviewed.values())
    seen = {case.patient_key for case in reviewed.values() if trained_on[case.name]}
    for case in reviewed.values():
        try:
            case.check(card.inputs_for(case))
            cases[case.name] = case
        except InputError as error:
            notices.append(f"{case.name} was left out: {error}")
    if not cases:
        raise InputError(f"The model can't be run on any case. {notices[0]}")
    if seen:
        notices.append(f"The starting model was trained on {len(seen)} of the patients, so they can't judge it.")
    unseen = [name for name, case in cases.items() if case.patient_key not in seen]
    return cases, {name: one for name in unseen if (one := reference_mask(responses, name))}


def _split(
    cases: dict[str, Case],
    accepted: dict[str, ChosenMask],
    references: dict[str, ChosenMask],
    wanted: Collection[str],
    salt: str,
) -> tuple[dict[str, ChosenMask], dict[str, ChosenMask]]:
    """Split masks into those to train on and to test on. Patients keep their places as more ratings come in."""
    trainable = {cases[name].patient_key for name in accepted if name in cases}
    eligible = sorted({cases[name].patient_key for name in references}, key=lambda patient: digest([salt, patient]))
    if not eligible:
        raise InputError(
            "No patient can show whether fine-tuning helps. That takes one whom the model was not trained on, with a "
            "reference, an accepted manual mask or a correction. Add some; or use 'prepablation review cohort' and "
            "'train --from' to fine-tune without this check."
        )
    if ineligible := [patient for patient in wanted if patient.casefold() not in eligible]:
        raise InputError(
            f"The patient '{ineligible[0]}' can't judge. Choose from those who have a manual or corrected mask and "
            f"whom the model was not trained on: {', '.join(sorted(eligible))}."
        )
    held_out = {patient.casefold() for patient in wanted}
    enough = math.ceil(HELD_OUT_SHARE * len({*trainable, *eligible}))
    for patient in () if wanted else eligible:
        if len(held_out) < enough and trainable - {*held_out, patient}:  # Someone must be left to train on.
            held_out.add(patient)
    training = {
        name: one for name, one in accepted.items() if name in cases and cases[name].patient_key not in held_out
    }
    if not (training and held_out):
        raise InputError("It takes at least one patient to train on and another to judge by. Rate or correct more.")
    return training, {name: one for name, one in references.items() if cases[name].patient_key in held_out}


def _scores(
    cases: list[Case], arm: str, model: str | Path, output: Path, device: str, on_progress: OnProgress
) -> list[dict]:
    segment(cases, output, model=model, device=device, on_progress=on_progress)
    evaluation = evaluate(output, cases, on_progress)
    for case, cause in evaluation.failures.items():
        raise InputError(f"{case} can't be scored {arm} fine-tuning: {cause}")
    for case in evaluation.edited:
        raise InputError(f"{case}'s mask in {output} has been edited, so it is not the model's. Move its folder away.")
    patients = {case.name: case.patient for case in cases}
    return [
        {"case": row["case"], "patient": patients[str(row["case"])], "arm": arm, "seed": NOT_TRAINED} | row
        for row in evaluation.rows()
    ]


def _caveats(
    cases: dict[str, Case], training: dict[str, ChosenMask], testing: dict[str, ChosenMask], card: Card
) -> list[str]:
    trained, tested = (len({cases[name].patient_key for name in group}) for group in (training, testing))
    notices = [
        f"Patients trained on: {trained}. Patients kept out, who gave these scores: {tested}. If you try several "
        "settings and keep the best, its score on these patients will be too high."
    ]
    if corrected := sum(one.is_automatic for one in testing.values()):
        notices.append(
            f"{corrected} of the {len(testing)} masks that judge are corrections of automatic masks. The parts left "
            "alone favour the model that made them, while judging on cases that needed correcting counts against it."
        )
    if tests := [name for name in training if split_called(cases[name].columns.get("split", "")) == "test"]:
        notices.append(f"{len(tests)} cases that the cohort marks 'test' were trained on, and can't test this model.")
    if card.training is None:
        notices.append("The starting model doesn't say whom it was trained on. Check that it was none of these.")
    return notices


def _write_report(folder: Path, model: Path, title: str, scores: list[dict], notices: list[str]) -> Retrained:
    analysis = analyse(scores_in_rows(scores, list(scores[0])), BEFORE, DEFAULT_MARGIN)
    headline = _headline([row for row in analysis.rows if row.arm == AFTER])
    analysis = replace(analysis, advice=Recommendation(None, headline, []))
    files = report_files(analysis, Background(title, notices)) | {SCORES: table_bytes(list(scores[0]), scores)}
    return Retrained(
        folder, model, headline, notices, analysis.rows, scores, write_files(folder, "review", files.items())
    )


def _headline(rows: list[Comparison]) -> str:
    words = {
        Verdict.BETTER: "better",
        Verdict.WORSE: "worse",
        Verdict.EQUIVALENT: "no different",
        Verdict.UNDECIDED: "these patients can't tell whether that is chance",
    }
    return " ".join(
        f"{row.region}: Dice {row.mean - row.difference:.3f} before and {row.mean:.3f} after, {with_interval(row)}; "
        f"{words[row.verdict]}."
        for row in rows
        if row.mean is not None and row.difference is not None
    )
