"""The child process: the command line, with progress as JSON lines."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[3]))
    from SlicerPrepAblation.cli.main import main

    sys.exit(main(json_progress=True))
