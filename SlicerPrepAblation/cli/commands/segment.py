"""The `segment` command."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import cases_from, model_named, pool_from
from SlicerPrepAblation.cli.outcomes import counted, show_outcome
from SlicerPrepAblation.cli.shared_options import add_card, add_device, add_input, add_json, add_pool, add_sequences
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.results.folder import TABLE
from SlicerPrepAblation.storage.file_names import REPORT
from SlicerPrepAblation.workflows.segment import CaseOutcome, segment


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each case")
    add_model_options(parser)


def add_model_options(parser: ArgumentParser) -> None:
    """Add the options that `segment` shares with `demo`."""
    parser.add_argument(
        "--model",
        metavar="NAME_OR_PATH",
        help=f"a bundled model, a model folder, a MONAI bundle or a TorchScript file (default: {DEFAULT_MODEL})",
    )
    add_card(parser)
    add_sequences(parser, "use only these (default: all there are)")
    parser.add_argument(
        "--grade", type=Grade, choices=list(Grade), help="for a model that uses the grade, unless a table states it"
    )
    parser.add_argument(
        "--save-aligned", action="store_true", help="also save the aligned scans, to correct the mask on"
    )
    parser.add_argument(
        "--mask-only",
        action="store_true",
        help="leave the report and the DICOM SEG to 'report' or to the next run; implies --save-aligned",
    )
    add_device(parser)
    add_pool(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    return segment_cases(cases_from(options, console), options, console)


def segment_cases(cases: list[Case], options: Namespace, console: Console) -> tuple[int, int]:
    """Segment cases as the options say, and show the outcomes."""
    if options.grade:
        cases = [replace(c, columns={**c.columns, "grade": c.columns.get("grade") or options.grade}) for c in cases]
    with pool_from(options) as pool:
        outcomes = segment(
            cases,
            options.output,
            model=model_named(options.model) if options.model else DEFAULT_MODEL,
            card=options.card,
            sequences=options.sequences or (),
            device=options.device,
            save_aligned=options.save_aligned,
            mask_only=options.mask_only,
            pool=pool,
            on_progress=console.progress,
            on_outcome=partial(show_outcome, console),
            on_notice=console.warn,
        )
    if options.json:
        console.json([asdict(outcome) for outcome in outcomes])
    else:
        _show_outcomes(outcomes, options.output, console)
    return counted(outcomes)


def _show_outcomes(outcomes: list[CaseOutcome], output: Path, console: Console) -> None:
    if regions := next((list(outcome.volumes_ml) for outcome in outcomes if outcome.volumes_ml), None):
        titles = ["case", "status", *(f"{region}, mL" for region in regions), "confidence"]
        console.table(titles, map(_cells, outcomes))
        if len(outcomes) == 1:
            report = (outcomes[0].folder or output) / REPORT
            console.tell(f"The report is {report}" if report.exists() else f"The mask is in {report.parent}")
        else:
            counts = ", ".join(f"{n} {status}" for status, n in Counter(one.status for one in outcomes).items())
            console.tell(f"{counts}. Volumes and causes are in {output / TABLE}")


def _cells(outcome: CaseOutcome) -> list[str]:
    sign = "at least " if outcome.lower_bounds else ""
    volumes = [NOT_ASSESSABLE if ml is None else f"{sign}{ml:.1f}" for ml in (outcome.volumes_ml or {}).values()]
    confidence = "" if outcome.confidence is None else f"{outcome.confidence:.2f}"
    return [outcome.case, outcome.status, *volumes, confidence + " (review)" * outcome.needs_review]
