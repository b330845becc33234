"""The versions of the software that a result or model was made with, and digests of our own code."""

import functools
import hashlib
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from SlicerPrepAblation import __version__

# The packages and modules whose code decides what `preprocess` and `fuse`, and what `segment`, make of a case.
_PREPARING = ("core", "io", "datasets", "forensics", "networks", "preprocessing", "results/files.py")
PROCESSING_CODE = (*_PREPARING, "workflows/processed_cases.py", "workflows/preprocess.py", "workflows/fuse.py")
_MEASURING = tuple(f"evaluation/{name}.py" for name in ("measurements", "calipers", "place", "atlas", "tissues"))
_CASE_JOB = ("results/previews.py", "workflows/segment/case.py", "workflows/segment/doubts.py")
SEGMENTING_CODE = (*_PREPARING, "models", "inference", *_MEASURING, *_CASE_JOB)
ALL_CODE = (".",)

_PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("onnxruntime", "torch", "SimpleITK", "numpy", "scipy", "nibabel", "pydicom", "highdicom")


@functools.cache
def versions() -> dict[str, str]:
    """Return the versions of PrepAblation, of Python, and of those of its libraries that are installed."""
    found = {"SlicerPrepAblation": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@functools.cache
def code_digest(parts: tuple[str, ...]) -> str:
    """Return a digest of the release and of these parts of the package's source. It is the same on every system."""
    found = hashlib.sha256(__version__.encode())
    for part in (_PACKAGE / name for name in parts):
        # A graph in the source, such as the one that finds the brain, is code. A model's is in its own fingerprint.
        files = [*part.rglob("[!.]*.py"), *part.glob("[!.]*.onnx")] if part.is_dir() else [part]
        for path in sorted(files, key=Path.as_posix):
            found.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return found.hexdigest()[:16]
