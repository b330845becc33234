"""The entry point."""

import gc
import importlib
import os
import sys
from types import ModuleType

from SlicerPrepAblation.cli.parser import build_parser
from SlicerPrepAblation.errors import InputError

REFUSED = 2
INTERRUPTED = 130
_HOW_TO_INSTALL = "Install PrepAblation with its extras, as '.[crimes,cluster]', or in Slicer add --install."


def main(arguments: list[str] | None = None, *, json_progress: bool = False) -> int:
    """Run a command and return its exit status. Each command is the `run` of its module in `commands`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = build_parser().parse_args(arguments)
    options.arguments = arguments

    from SlicerPrepAblation.cli.console import Console  # noqa: PLC0415 (--help needs none of this)
    from SlicerPrepAblation.cli.json_console import JsonConsole  # noqa: PLC0415

    console = JsonConsole() if json_progress else Console()
    try:
        done, failed = _load(options.command).run(options, console)
    except InputError as error:
        console.tell(f"Error: {error}")
        return REFUSED
    except ModuleNotFoundError as error:
        console.tell(f"Error: this needs the Python package '{error.name}'. {_HOW_TO_INSTALL}")
        return REFUSED
    except BrokenPipeError:  # Whoever read the output has seen enough.
        return REFUSED
    except OSError as error:
        console.tell(
            f"Error: {error.strerror or error}. Check that the disk has space and that you may use the folders given; "
            "finished work is kept, and the same command goes on from there."
        )
        return REFUSED
    except KeyboardInterrupt:
        console.tell("Stopped. Finished work is kept, and the same command goes on from there.")
        return INTERRUPTED
    finally:
        console.close()
    return 0 if not failed else 1 if done else REFUSED


def _load(command: str) -> ModuleType:
    """Torch makes a million lasting objects as it loads. Searching them for garbage would slow both start and exit."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get large pages, on Linux.
    if command == "segment":  # Threads that spin while they wait would hold up the reading of the next case.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    gc.disable()
    try:
        return importlib.import_module(f"SlicerPrepAblation.cli.commands.{command}")
    finally:
        gc.freeze()
        gc.enable()
