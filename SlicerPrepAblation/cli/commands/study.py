"""The `study` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_device, add_json, add_pool
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.research.ablation.design import read_design
from SlicerPrepAblation.research.ablation.estimate import Estimate
from SlicerPrepAblation.research.ablation.job import run_experiment
from SlicerPrepAblation.workflows.pools import MAX_DEFAULT_WORKERS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the cohort and the arms")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets the scores, masks and report")
    parser.add_argument("--cohort", type=Path, metavar="COHORT", help="use this cohort instead of the file's")
    parser.add_argument("--estimate", action="store_true", help="only say how much time and disk it will take")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="for working files, which experiments can share (default: DIR/work)"
    )
    add_pool(parser, f"one a core, up to {MAX_DEFAULT_WORKERS}")
    add_device(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    def on_estimate(expected: Estimate) -> None:
        console.estimate(str(expected))
        if options.estimate and options.json:
            console.json([vars(expected)])

    result = run_experiment(
        read_design(options.study, options.cohort),
        options.output,
        work=options.work,
        workers=options.workers,
        scheduler=options.cluster,
        device=options.device,
        estimate_only=options.estimate,
        wait_seconds=options.wait,
        on_warning=console.warn,
        on_estimate=on_estimate,
        on_progress=console.progress,
    )
    if result is None:
        return 1, 0
    for case, arms, cause in result.failures:
        console.error(f"{case} ({arms}): {cause}")
    show_comparisons(result.comparisons, options.json, console)
    for notice in result.record.notices:
        console.note(notice)
    console.tell(result.record.recommendation)
    show_report(options.output, result.set_aside, console)
    return len(result.record.cases), len(result.failures)
