"""Finding hidden processing, and showing what it does to results."""

from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_device, add_input, add_json
from SlicerPrepAblation.core.choices import ACCELERATIONS, RECONSTRUCTIONS


def add_commands(command: NewCommand) -> None:
    audit = command("audit", "Look for zero-padding, lossy compression, other earlier processing and duplicates.")
    add_input(audit)
    audit.add_argument("--demo", action="store_true", help="take the built-in synthetic study instead of an input")
    audit.add_argument("--output", type=Path, metavar="DIR", help="write a report with pictures of the evidence")
    add_json(audit)

    crimes = command("crimes", "Show how zero-padding and JPEG flatter the reconstruction of undersampled k-space.")
    crimes.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="k-space (.npy, fastMRI .h5), images or DICOM, or a folder",
    )
    crimes.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets the scores and the report")
    crimes.add_argument("--methods", nargs="+", choices=RECONSTRUCTIONS, help="how to reconstruct (default: all three)")
    crimes.add_argument(
        "--masks",
        choices=["paper", "2d", "columns", "both"],
        help="how k-space is sampled (default: paper, which has columns for modl only)",
    )
    crimes.add_argument("--acceleration", type=int, choices=ACCELERATIONS, help="the nominal one (default: 4)")
    crimes.add_argument(
        "--padding", type=float, nargs="*", metavar="FACTOR", help="beside none (default: 1.25 1.5 1.75 2)"
    )
    crimes.add_argument("--quality", type=int, nargs="*", metavar="Q", help="of JPEG, beside none (default: 75 50 20)")
    crimes.add_argument(
        "--slices", type=int, metavar="N", help="to score; few are repeated with new masks (default: 3)"
    )
    crimes.add_argument("--steps", type=int, help="of MoDL's training for each setting (default: 300)")
    crimes.add_argument("--seed", type=int, help="the random seed")
    add_device(crimes)
    add_json(crimes)
