from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.score_table import read_scores
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.storage.report_folder import write_files


def run(options: Namespace, console: Console) -> tuple[int, int]:
    analysis = analyse(read_scores(options.scores), options.baseline, options.margin)
    for note in analysis.table.notes:
        console.tell(f"Note: {note}")
    if options.output:
        files = report_files(analysis, Background())
        if options.scores.resolve() in {(options.output / name).resolve() for name in files}:
            raise InputError("The report would take the place of the table of scores. Choose another --output.")
        set_aside = write_files(options.output, "compare", files.items())
    show_comparisons(analysis.rows, options.json, console)
    console.tell(analysis.advice.headline)
    if options.output:
        show_report(options.output, set_aside, console)
    return len(analysis.rows), 0
