"""What the commands `preprocess` and `fuse` share: their options, and running their workflow."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import cases_from, pool_from
from SlicerPrepAblation.cli.outcomes import show_outcome
from SlicerPrepAblation.cli.shared_options import add_demo, add_json, add_pool
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.workflows.processed_cases import Processed

_BOOKKEEPING = {"format_version", "versions", "key", "code", "files"}


def add_processing_options(parser: ArgumentParser) -> None:
    """Add the options that `process` reads, beside those of `shared_options.add_input`."""
    add_demo(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each case")
    parser.add_argument(
        "--fit-on", type=Path, metavar="COHORT", help="the patients that steps learn from (default: the input's)"
    )
    add_pool(parser)
    add_json(parser)


def process(
    workflow: Callable[..., list[Processed]], options: Namespace, console: Console, scheme: LabelScheme | None = None
) -> list[Processed]:
    """Run a workflow on the cases that the options name, and print its JSON rows if those were asked for."""
    cases = cases_from(options, console, scheme)
    fit_on = options.fit_on or (options.only and options.input)  # --only doesn't narrow the cases to fit on.
    with pool_from(options) as pool:
        outcomes = workflow(
            cases,
            output=options.output,
            fit_on=find_cases(fit_on, on_progress=console.progress) if fit_on else None,
            pool=pool,
            on_progress=console.progress,
            on_notice=console.warn,
            on_outcome=partial(show_outcome, console),
        )
    if options.json:
        console.json(list(map(_row, outcomes)))
    return outcomes


def _row(outcome: Processed) -> dict:
    row = {"case": outcome.case, "status": outcome.status, "message": outcome.message, "folder": outcome.folder}
    return row | (outcome.record.model_dump(mode="json", exclude=_BOOKKEEPING) if outcome.record else {})
