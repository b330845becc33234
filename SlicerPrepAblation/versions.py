"""The software that a result or model was made with."""

import functools
import platform
from importlib import metadata

from SlicerPrepAblation import __version__

_LIBRARIES = ("torch", "SimpleITK", "numpy", "scipy", "nibabel", "deepbet", "pydicom", "highdicom")


@functools.cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"SlicerPrepAblation": __version__, "python": platform.python_version(), **libraries}
