"""The child process: the command line, with progress as JSON lines. It never outlives the Slicer that started it."""

import importlib
import json
import os
import signal
import sys
import threading
from pathlib import Path


def end_with_parent() -> None:
    """Slicer holds the other end of our standard input, which therefore closes however Slicer ends."""
    # On Windows, a read that waits on the standard input itself would block the loading of libraries.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(lifeline, 1)
        if sys.platform == "win32":
            os._exit(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[3]))
    arguments = sys.argv[1:]
    if arguments[:1] == ["--stand-by"]:
        importlib.import_module(f"SlicerPrepAblation.cli.commands.{arguments[1]}")
        arguments = json.loads(sys.stdin.readline() or sys.exit())
    end_with_parent()
    from SlicerPrepAblation.cli.main import main

    sys.exit(main(arguments, json_progress=True))
