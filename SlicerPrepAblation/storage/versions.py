"""The software that a result or model was made with."""

import functools
import hashlib
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from SlicerPrepAblation import __version__

# The packages and modules whose code decides what `preprocess` and `fuse`, and what `segment`, make of a case.
_PREPARING = ("core", "io", "datasets", "forensics", "networks", "preprocessing")
PROCESSING_CODE = (*_PREPARING, "workflows/processed_cases.py", "workflows/preprocess.py", "workflows/fuse.py")
SEGMENTING_CODE = (
    *_PREPARING,
    "models",
    "inference",
    "evaluation/measurements.py",
    "workflows/segment_case.py",
    "results/files.py",
)
ALL_CODE = (".",)

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("onnxruntime", "torch", "SimpleITK", "numpy", "scipy", "nibabel", "pydicom", "highdicom")


@functools.cache
def versions() -> dict[str, str]:
    """Return the versions of PrepAblation, of Python, and of those of its libraries that are installed."""
    found = {"SlicerPrepAblation": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@functools.cache
def code_digest(parts: tuple[str, ...]) -> str:
    """Return a digest of the release and of these parts of the package's source. It is the same on every system."""
    found = hashlib.sha256(__version__.encode())
    for part in (_PACKAGE / name for name in parts):
        for path in sorted(part.rglob("[!.]*.py"), key=Path.as_posix) if part.is_dir() else [part]:
            found.update(path.read_text(encoding="utf-8").encode())
    return found.hexdigest()[:16]
