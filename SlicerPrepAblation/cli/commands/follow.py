"""The `follow` command."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import cases_from, model_named, pool_from
from SlicerPrepAblation.cli.shared_options import add_card, add_device, add_json, add_pool, add_sequences
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.results.follow_up import Verdict
from SlicerPrepAblation.storage.file_names import REPORT
from SlicerPrepAblation.workflows.follow import VisitOutcome, decide, follow


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="a DICOM folder, a BIDS data set with sessions, or a cohort table with the columns patient and date",
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each patient")
    parser.add_argument("--only", action="append", metavar="CASE", help="take only this visit; may be repeated")
    parser.set_defaults(**dict.fromkeys((*Sequence, "image", "case", "brain_mask")))  # Those are for a single case.
    parser.add_argument("--model", metavar="NAME_OR_PATH", help=f"such as ms (default: {DEFAULT_MODEL})")
    add_card(parser)
    add_sequences(parser, "use only these (default: all there are)")
    parser.add_argument(
        "--results",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="also use the corrections that were saved in this output of 'segment'; may be repeated",
    )
    parser.add_argument(
        "--same-patient", action="store_true", help="join DICOM studies even if their patient's ID or name differs"
    )
    parser.add_argument(
        "--save-aligned", action="store_true", help="also save each pair of aligned scans, and their difference"
    )
    review = parser.add_argument_group(
        "decisions", "Give these without an INPUT, after reading the report. They update it and the counts."
    )
    for verdict in ("accept", "reject"):
        review.add_argument(
            f"--{verdict}",
            type=_change,
            action="append",
            default=[],
            metavar="CASE:N",
            help=f"{verdict} change N of a visit; may be repeated",
        )
    review.add_argument("--reader", default="", metavar="NAME", help="who decided")
    add_device(parser)
    add_pool(parser)
    add_json(parser)


def _change(text: str) -> tuple[str, int]:
    case, _, number = text.rpartition(":")
    if not case or not number.isdecimal():
        raise ArgumentTypeError("write a visit's case and the number of its change, as in visit2:3")
    return case, int(number)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    outcomes = _decide(options, console) if options.accept or options.reject else _follow(options, console)
    done = [outcome for outcome in outcomes if outcome.status == "done"]
    for outcome in outcomes:
        if outcome.status == "failed":
            console.error(f"{outcome.case or outcome.patient}: {outcome.message}")
    if options.json:
        console.json([asdict(outcome) for outcome in outcomes])
    elif done:
        _show(done, console)
    return len(done), len(outcomes) - len(done)


def _follow(options: Namespace, console: Console) -> list[VisitOutcome]:
    if options.input is None:
        raise InputError("Give an INPUT with the visits, or decide on changes with --accept and --reject.")
    with pool_from(options) as pool:
        return follow(
            cases_from(options, console),
            options.output,
            model=model_named(options.model) if options.model else DEFAULT_MODEL,
            card=options.card,
            sequences=options.sequences or (),
            device=options.device,
            results=options.results,
            same_patient=options.same_patient,
            save_aligned=options.save_aligned,
            pool=pool,
            on_progress=console.progress,
            on_notice=console.warn,
        )


def _decide(options: Namespace, console: Console) -> list[VisitOutcome]:
    if options.input:
        raise InputError("--accept and --reject are for the changes in a report that exists. Leave the INPUT out.")
    if both := set(options.accept) & set(options.reject):
        raise InputError("{}:{} is both accepted and rejected. Give only one of them.".format(*both.pop()))
    verdicts: dict[tuple[str, int], Verdict] = dict.fromkeys(options.accept, "accepted")
    verdicts |= dict.fromkeys(options.reject, "rejected")
    return decide(options.output, verdicts, options.reader, console.warn)


def _show(outcomes: list[VisitOutcome], console: Console) -> None:
    regions = dict.fromkeys(region for outcome in outcomes for region in outcome.volume_change_percent)
    console.table(
        ["patient", "case", "date", *(f"{region}, change" for region in regions), "new", "enlarged", "shrunk or gone"],
        (
            [
                *(one.patient, one.case, one.date or ""),
                *("n/a" if (x := one.volume_change_percent.get(key)) is None else f"{x:+.1f}%" for key in regions),
                *(one.new_lesions, one.enlarged_lesions, one.shrunk_lesions),
            ]
            for one in outcomes
        ),
    )
    for outcome in outcomes:
        for sentence in outcome.thresholds:
            console.note(f"{outcome.case}: {sentence}")
    for folder in dict.fromkeys(filter(None, (outcome.folder for outcome in outcomes))):
        console.tell(f"The report is {folder / REPORT}")
