"""The command line as a whole."""

import argparse

from SlicerPrepAblation import __version__
from SlicerPrepAblation.cli.arguments import auditing, preparing, reviewing, segmenting, studying, training

_GROUPS = (segmenting, preparing, training, studying, reviewing, auditing)
_EXIT_STATUS = "Exit status: 0 when all is done, 1 when some cases failed and the rest are done, 2 when nothing was."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="prepablation",
        description="Brain-MRI segmentation. A research tool, not a medical device.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_STATUS)

    for group in _GROUPS:
        group.add_commands(command)
    _add_debug(parser)
    parser.set_defaults(debug=False)
    return parser


def _add_debug(parser: argparse.ArgumentParser) -> None:
    """It may stand before or after any command or action."""
    parser.add_argument(
        "--debug", action="store_true", default=argparse.SUPPRESS, help="show the log and its tracebacks on the way"
    )
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                _add_debug(inner)
