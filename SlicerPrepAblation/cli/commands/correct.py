from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.schema import validating
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.workflows.correct import save_correction


def run(options: Namespace, console: Console) -> tuple[int, int]:
    with validating("An option"):
        folder, result = save_correction(
            options.result,
            options.mask,
            labels=options.labels,
            seconds=options.seconds,
            series=options.series,
            mask_only=options.mask_only,
            same_scan=options.same_scan,
        )
    for warning in result.mask_warnings:
        console.tell(f"Warning: {result.case}: {warning}")
    if file_names.REPORT not in result.files and not options.mask_only:
        console.tell("There is no report, because the case was segmented without --save-aligned.")
    if options.json:
        console.json(
            [
                {
                    "folder": folder,
                    **result.model_dump(mode="json", include={"case", "volumes_ml", "lower_bounds", "correction"}),
                }
            ]
        )
    console.tell(f"Saved {folder}")
    return 1, 0
