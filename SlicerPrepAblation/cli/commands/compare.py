from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.report_folder import write_files
from SlicerPrepAblation.reports.comparison_report import Background, report_files
from SlicerPrepAblation.statistics.comparison import compare
from SlicerPrepAblation.statistics.recommendation import recommend, seconds_per_case
from SlicerPrepAblation.statistics.scores import read_scores


def run(options: Namespace, console: Console) -> tuple[int, int]:
    table = read_scores(options.scores)
    rows = compare(table, options.baseline, options.margin)
    for note in table.notes:
        console.tell(f"Note: {note}")
    if options.output:
        files = report_files(table, options.baseline, options.margin, Background())
        if options.scores.resolve() in {(options.output / name).resolve() for name in files}:
            raise InputError("The report would take the place of the table of scores. Choose another --output.")
        set_aside = write_files(options.output, "compare", files.items())
    show_comparisons(rows, options.json, console)
    console.tell(recommend(rows, seconds_per_case(table), options.margin).headline)
    if options.output:
        show_report(options.output, set_aside, console)
    return len(rows), 0
