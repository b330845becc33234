"""The command line inside Slicer, without a window:

Slicer --no-splash --no-main-window --exit-after-startup --python-script /path/to/headless.py -- ARGS
"""

import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    # Slicer goes on running after an exception, and takes its exit status only from sys.exit.
    try:
        sys.path.insert(0, str(Path(__file__).resolve().parents[3]))
        from SlicerPrepAblation.bridge.batch import run_batch

        status = run_batch(sys.argv[1:])
    except Exception:
        traceback.print_exc()
        status = 2
    sys.exit(status)
