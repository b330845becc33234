"""The list of commands, and the parser of the command line."""

import argparse
from types import ModuleType

from SlicerPrepAblation import __version__

# To add a command, name it here and give it a module in `commands`.
COMMANDS = {
    "demo": "Segment a built-in synthetic study, offline.",
    "scan": "Show the volumes that an input holds, and which would be used.",
    "segment": "Make a mask, measurements and a report for each case. Run it again to resume.",
    "follow": "Compare each patient's visits: new, grown and shrunk lesions, and volumes over time.",
    "evaluate": "Score the masks in a results folder against reference masks.",
    "correct": "Save a corrected mask beside the automatic one, with its own volumes and report.",
    "report": "Add the report and the DICOM SEG that a result or a correction lacks.",
    "export": "Write a result's report as a PDF, and its DICOM objects for a PACS.",
    "preprocess": "Take each case through a recipe, and save its images and transforms.",
    "fuse": "Combine each case's sequences into one map, by their first singular vector.",
    "train": "Train a model on a labelled cohort. Run it again to resume.",
    "models": "List, describe, import and export models.",
    "study": "Run a study's arms on shared folds, and report on them. Run it again to resume.",
    "compare": "Compare arms by a table of per-case scores, from a study or from anywhere.",
    "review": "Have masks rated blind and corrected in Slicer, summarise that, and retrain.",
    "audit": "Look for zero-padding, lossy compression, other earlier processing and duplicates.",
    "crimes": "Show how zero-padding and JPEG flatter the reconstruction of undersampled k-space.",
}
_EXIT_STATUS = "Exit status: 0 when all is done, 1 when some cases failed and the rest are done, 2 when nothing was."


def build_parser(chosen: ModuleType | None = None) -> argparse.ArgumentParser:
    """Build a parser that lists every command, but has only the `chosen` one's options: importing all is slow."""
    parser = argparse.ArgumentParser(
        prog="prepablation",
        description="Brain-MRI segmentation. A research tool, not a medical device.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_STATUS)
        if chosen and chosen.__name__.endswith(f".{name}"):
            chosen.add_arguments(command)
    _add_debug(parser)
    parser.set_defaults(debug=False)
    return parser


def _add_debug(parser: argparse.ArgumentParser) -> None:
    """Accept --debug before or after any command or action."""
    parser.add_argument(
        "--debug", action="store_true", default=argparse.SUPPRESS, help="show the log and its tracebacks on the way"
    )
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                _add_debug(inner)
