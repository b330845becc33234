"""Fine-tuning a model on what the raters accepted, and judging it on patients that neither model has seen."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from SlicerPrepAblation.core.choices import DEFAULT_MARGIN
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison, Verdict
from SlicerPrepAblation.evaluation.statistics.recommendation import Recommendation, with_interval
from SlicerPrepAblation.evaluation.statistics.score_table import NOT_TRAINED, score_table
from SlicerPrepAblation.io.tables import table_bytes
from SlicerPrepAblation.models.card import Card, Provenance
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.research.reader_study.acceptance import Chosen, judge
from SlicerPrepAblation.research.reader_study.cohort import COHORT, accepted_masks, cases_of, write_cohort
from SlicerPrepAblation.research.reader_study.returns import Returns
from SlicerPrepAblation.results.provenance import how_learnt
from SlicerPrepAblation.storage.file_names import SCORES
from SlicerPrepAblation.storage.files import digest
from SlicerPrepAblation.storage.report_folder import write_files
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.training.splits import split_called
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.segment import segment
from SlicerPrepAblation.workflows.train import train

HELD_OUT_SHARE = 1 / 3
BEFORE, AFTER = "before", "after"


@dataclass(frozen=True)
class Retrained:
    """`scores` has a row for each held-out case, model and region."""

    folder: Path
    model: Path
    headline: str
    notices: list[str]
    comparisons: list[Comparison]
    scores: list[dict]
    set_aside: list[Path]


def retrain(
    returns: Returns,
    settings: Settings,
    *,
    held_out: Collection[str] = (),
    device: str = "auto",
    command: str = "",
    on_notice: Callable[[str], None] = ignore,
    on_progress: OnProgress = ignore,
) -> Retrained:
    """Work in a folder of `retrained` that is named for the masks and settings, so that the same call resumes.

    `held_out` names the patients to judge on; by default, they are drawn by lot.
    """
    assert settings.start
    start, key = open_model(settings.start.model), returns.key
    name = start.card.about.name
    if start.card.regions != key.regions:
        raise InputError(
            f"The model {name} segments {', '.join(start.card.regions)}, and these masks are of "
            f"{', '.join(key.regions)}. Choose a model for them."
        )
    learnable, notices = accepted_masks(returns), list[str]()
    cases, judges = _usable(returns, start.card, notices, on_progress)
    training, judging = _split(cases, learnable, judges, held_out, key.id)
    chosen = training | judging
    splits = dict.fromkeys(training, "train") | dict.fromkeys(judging, "validation")
    masks = [[case, one.mask, one.correction and one.correction.file.parent.name] for case, one in chosen.items()]
    run = digest([masks, splits, start.fingerprint, settings.model_dump(mode="json")])[:8]
    folder = returns.folder / "retrained" / run
    model = folder / f"tuned-{run}"

    if not (folder / "cohort").exists():
        write_cohort(returns, chosen, folder / "cohort", splits, on_progress)
    cohort = find_cases(folder / "cohort" / COHORT)
    if not model.exists():
        description = f"{name}, fine-tuned on {len(training)} accepted or corrected masks."
        tuned = settings.model_copy(update={"about": Provenance(description=description)})
        train(cohort, model, tuned, device=device, command=command, on_notice=on_notice, on_progress=on_progress)

    judged, scores = [case for case in cohort if case.name in judging], list[dict]()
    for arm, own in ((BEFORE, settings.start.model), (AFTER, model)):
        scores += _scores(judged, arm, own, folder / arm, device, on_progress)
    notices += _caveats(cases, training, judging, start.card)
    return _reported(folder, model, f"Before and after fine-tuning {name}", scores, notices)


def _usable(
    returns: Returns, card: Card, notices: list[str], on_progress: OnProgress
) -> tuple[dict[str, Case], dict[str, Chosen]]:
    """The cases that the model can be run on, and the mask of each that may judge it."""
    cases, seen = {}, set()
    for done, case in enumerate(cases_of(returns).values()):
        on_progress(Progress("Checking", done, len(returns.key.cases), case.name))
        with about(case.name):
            if how_learnt(card.training, case, {sequence: read_scan(scan) for sequence, scan in case.scans.items()}):
                seen.add(case.patient_key)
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
    return cases, {name: one for name in unseen if (one := judge(returns, name))}


def _split(
    cases: dict[str, Case], learnable: dict[str, Chosen], judges: dict[str, Chosen], wanted: Collection[str], salt: str
) -> tuple[dict[str, Chosen], dict[str, Chosen]]:
    """The masks to train on and to judge by. Patients keep their places in the draw as more ratings come in."""
    teachers = {cases[name].patient_key for name in learnable if name in cases}
    able = sorted({cases[name].patient_key for name in judges}, key=lambda patient: digest([salt, patient]))
    if not able:
        raise InputError(
            "No patient can show whether fine-tuning helps. That takes one whom the model was not trained on, with a "
            "reference, an accepted manual mask or a correction. Add some; or use 'prepablation review cohort' and "
            "'train --from' to fine-tune without this check."
        )
    if unable := [patient for patient in wanted if patient.casefold() not in able]:
        raise InputError(
            f"The patient '{unable[0]}' can't judge. Choose from those who have a manual or corrected mask and "
            f"whom the model was not trained on: {', '.join(sorted(able))}."
        )
    kept_out = {patient.casefold() for patient in wanted}
    if not wanted:
        for patient in able:
            if len(kept_out) < math.ceil(HELD_OUT_SHARE * len({*teachers, *able})) and teachers - kept_out - {patient}:
                kept_out.add(patient)
    training = {
        name: one for name, one in learnable.items() if name in cases and cases[name].patient_key not in kept_out
    }
    if not (training and kept_out):
        raise InputError("It takes at least one patient to train on and another to judge by. Rate or correct more.")
    return training, {name: one for name, one in judges.items() if cases[name].patient_key in kept_out}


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


def _caveats(cases: dict[str, Case], training: dict[str, Chosen], judging: dict[str, Chosen], card: Card) -> list[str]:
    taught, judged = (len({cases[name].patient_key for name in group}) for group in (training, judging))
    notices = [
        f"Patients trained on: {taught}. Patients kept out, who gave these scores: {judged}. If you try several "
        "settings and keep the best, its score on these patients will be too high."
    ]
    if corrected := sum(one.is_automatic for one in judging.values()):
        notices.append(
            f"{corrected} of the {len(judging)} masks that judge are corrections of automatic masks. The parts left "
            "alone favour the model that made them, while judging on cases that needed correcting counts against it."
        )
    if tests := [name for name in training if split_called(cases[name].columns.get("split", "")) == "test"]:
        notices.append(f"{len(tests)} cases that the cohort marks 'test' were trained on, and can't test this model.")
    if card.training is None:
        notices.append("The starting model doesn't say whom it was trained on. Check that it was none of these.")
    return notices


def _reported(folder: Path, model: Path, title: str, scores: list[dict], notices: list[str]) -> Retrained:
    rows = {
        n: {name: "" if value is None else str(value) for name, value in row.items()} for n, row in enumerate(scores)
    }
    analysis = analyse(score_table(rows), BEFORE, DEFAULT_MARGIN)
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
