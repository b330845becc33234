"""The `compare` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_json
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.core.choices import DEFAULT_MARGIN
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.score_table import read_scores
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.research.ablation.finished import analyse_finished
from SlicerPrepAblation.storage.output_folder import write_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "scores",
        type=Path,
        metavar="SCORES",
        help="CSV or XLSX with case, arm, region, dice, and optionally patient, seed; or an experiment's folder",
    )
    parser.add_argument(
        "--baseline", metavar="ARM", help="the arm to compare the others with (default: an experiment's own)"
    )
    parser.add_argument(
        "--margin",
        type=float,
        metavar="DICE",
        help=f"of equivalence (default: an experiment's own, or {DEFAULT_MARGIN})",
    )
    parser.add_argument("--output", type=Path, metavar="DIR", help="write the report, tables, figures and methods here")
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.scores.is_dir():
        if options.output and options.output.resolve() == options.scores.resolve():
            raise InputError("The report would take the place of the experiment's own. Choose another --output.")
        analysis, background = analyse_finished(options.scores, options.baseline, options.margin)
    elif options.baseline is None:
        raise InputError("A table of scores doesn't say which arm the others are compared with. Give --baseline.")
    else:
        margin = DEFAULT_MARGIN if options.margin is None else options.margin
        analysis, background = analyse(read_scores(options.scores), options.baseline, margin), Background()
    for note in analysis.table.notes:
        console.note(note)
    if options.output:
        files = report_files(analysis, background)
        if options.scores.resolve() in {(options.output / name).resolve() for name in files}:
            raise InputError("The report would take the place of the table of scores. Choose another --output.")
        set_aside = write_files(options.output, "compare", files.items())
    show_comparisons(analysis.rows, options.json, console)
    console.tell(analysis.advice.headline)
    if options.output:
        show_report(options.output, set_aside, console)
    return len(analysis.rows), 0
