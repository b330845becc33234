"""The `audit` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import cases_from, pool_from
from SlicerPrepAblation.cli.shared_options import add_demo, add_input, add_json, add_pool
from SlicerPrepAblation.cli.summary import show_report
from SlicerPrepAblation.core.choices import ANSWERS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.threads import CORES
from SlicerPrepAblation.datasets.inputs import lone_file_case
from SlicerPrepAblation.io.volumes import image_stem
from SlicerPrepAblation.research.audit.job import audit
from SlicerPrepAblation.research.audit.meanings import MEANINGS
from SlicerPrepAblation.workflows.pools import MAX_DEFAULT_WORKERS

# An audit is mostly Python code, which threads can't share out. A process is worth its start-up for a few cases.
_CASES_PER_WORKER = 5


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    add_demo(parser)
    parser.add_argument("--output", type=Path, metavar="DIR", help="write a report with pictures of the evidence")
    add_pool(parser, f"one a core for a cohort, up to {MAX_DEFAULT_WORKERS}")
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.demo and not options.output:
        raise InputError("The demo study has to be written somewhere. Give an --output.")
    is_lone_file = options.input and options.input.is_file() and image_stem(options.input)
    cases = [lone_file_case(options.input, options.case)] if is_lone_file else cases_from(options, console)
    with pool_from(options, min(CORES, MAX_DEFAULT_WORKERS, len(cases) // _CASES_PER_WORKER) or 1) as pool:
        found = audit(cases, options.output, console.progress, pool)
    rows = [row for row in found.rows if not row["problem"]]
    for row in found.rows:
        if row["problem"]:
            console.error(f"{row['case']}: {row['problem']}")
    if options.json:
        console.json(found.rows)
    else:
        console.table(["case", "volume", "padding", "lossy", "stripped", "resampled", "normalised"], map(_cells, rows))
    for notice in found.notices:
        console.note(notice)
    if options.output and rows:
        show_report(options.output, found.set_aside, console)
    return len(rows), len(found.rows) - len(rows)


def _cells(row: dict) -> list[str]:
    padding = " x ".join(f"{factor:g}" if factor else "?" for factor in row["zero_padding"])
    return [row["case"], row["description"], padding, *(ANSWERS[row[finding]] for finding in list(MEANINGS)[1:])]
