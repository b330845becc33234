"""Runs a script as `Slicer --no-main-window --python-script SCRIPT -- ARGS` does.

python -m slicer_host HOME DICOM_FOLDER SCRIPT ARGS...
"""

import sys
from pathlib import Path

from slicer_host import strict
from slicer_host.application import Host


class PythonQtStdOut:
    """PythonQtStdOut.cpp: it has no `fileno`, `buffer` or `reconfigure`."""

    def __init__(self, stream):
        self.write, self.flush, self.isatty = stream.write, stream.flush, lambda: False


home, dicom_folder, script = map(Path, sys.argv[1:4])
host = Host(home)
host.import_dicom(dicom_folder)
sys.argv = [str(script), *sys.argv[4:]]
sys.stdout, sys.stderr = PythonQtStdOut(sys.stdout), PythonQtStdOut(sys.stderr)
sys.path.insert(0, str(script.parent))
try:
    exec(script.read_text(encoding="ascii"), {"__name__": "__main__", "__file__": str(script)})
finally:
    assert not strict.violations
    assert not host.qt_application.topLevelWidgets(), "a headless run showed a window"
    assert "torch" not in sys.modules, "Slicer's own process imported torch"
raise AssertionError("the script didn't call sys.exit, so Slicer would have gone on running")
