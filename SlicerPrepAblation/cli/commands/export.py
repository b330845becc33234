from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.workflows.export import export_seg


def run(options: Namespace, console: Console) -> tuple[int, int]:
    series, warnings = export_seg(
        options.mask, options.series, options.output, options.labels, same_scan=options.same_scan
    )
    for warning in warnings:
        console.warn(warning)
    console.tell(f"Saved {options.output}, which refers to {series.description}.")
    return 1, 0
