from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_comparisons, show_report
from SlicerPrepAblation.research.ablation.design import read_design
from SlicerPrepAblation.research.ablation.estimate import Estimate
from SlicerPrepAblation.research.ablation.job import run_study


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
        console.tell(f"Error: {case} ({arms}): {cause}")
    show_comparisons(findings.comparisons, options.json, console)
    for notice in findings.record.notices:
        console.tell(f"Note: {notice}")
    console.tell(findings.record.recommendation)
    show_report(options.output, findings.set_aside, console)
    return len(findings.record.cases), len(findings.failures)
