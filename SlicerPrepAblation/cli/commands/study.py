"""The `study` command."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.arguments import add_device, add_json
from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.core.choices import WAIT_FOR_WORKERS_SECONDS
from SlicerPrepAblation.research.ablation.design import read_design
from SlicerPrepAblation.research.ablation.estimate import Estimate
from SlicerPrepAblation.research.ablation.job import run_study


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the cohort and the arms")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets the scores, masks and report")
    parser.add_argument("--cohort", type=Path, metavar="COHORT", help="use this cohort instead of the file's")
    parser.add_argument("--estimate", action="store_true", help="only say how much time and disk it will take")
    parser.add_argument(
        "--work", type=Path, metavar="DIR", help="for working files, which studies can share (default: DIR/work)"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_count, metavar="N", help="local processes (default: one a core, up to 4)")
    where.add_argument("--scheduler", default="", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument(
        "--wait",
        type=float,
        default=WAIT_FOR_WORKERS_SECONDS,
        metavar="SECONDS",
        help="how long the cluster may be without a worker (default: %(default)s)",
    )
    add_device(parser)
    add_json(parser)


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ArgumentTypeError("give a number from 1 to 256")
    return int(text)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    def on_estimate(expected: Estimate) -> None:
        console.tell(str(expected))
        if options.estimate and options.json:
            console.json([vars(expected)])

    findings = run_study(
        read_design(options.study, options.cohort),
        options.output,
        work=options.work,
        workers=options.workers,
        scheduler=options.scheduler,
        device=options.device,
        estimate_only=options.estimate,
        wait_seconds=options.wait,
        on_warning=console.warn,
        on_estimate=on_estimate,
        on_progress=console.progress,
    )
    if findings is None:
        return 1, 0
    for case, arms, cause in findings.failures:
        console.error(f"{case} ({arms}): {cause}")
    show_comparisons(findings.comparisons, options.json, console)
    for notice in findings.record.notices:
        console.note(notice)
    console.tell(findings.record.recommendation)
    show_report(options.output, findings.set_aside, console)
    return len(findings.record.cases), len(findings.failures)
