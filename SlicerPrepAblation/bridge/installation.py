"""Installing what the child process needs, without moving Slicer's own packages."""

import importlib
import subprocess
import tempfile
from enum import IntEnum
from importlib import metadata
from pathlib import Path

import slicer.packaging

from SlicerPrepAblation.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# Slicer's own packages, and torch, whose build the PyTorch extension chose for this computer.
HELD = (
    "numpy",
    "scipy",
    "simpleitk",
    "pydicom",
    "highdicom",
    "pillow",
    "vtk",
    "pyjpegls",
    "dcmqi",
    "requests",
    "packaging",
    "torch",
)


class Needs(IntEnum):
    """Each has the packages of those before it."""

    SEGMENTING = 1
    RESEARCH = 2
    CRIMES = 3


def missing_packages(needs: Needs = Needs.SEGMENTING) -> list[str]:
    importlib.invalidate_caches()
    return [need.name for need in _requirements(needs) if not slicer.packaging.pip_check(need)]


def _requirements(needs: Needs) -> list:
    files = ["requirements.txt", "requirements-research.txt", "requirements-crimes.txt"][:needs]
    return [need for name in files for need in slicer.packaging.load_requirements(_PACKAGE / name)]


def install_missing(needs: Needs = Needs.SEGMENTING, *, ask: bool) -> None:
    """Install what is missing, or raise `InputError`. If `ask` is false, no dialog appears."""
    if not (missing := missing_packages(needs)):
        return
    requirements = _requirements(needs)
    try:
        if "torch" in missing:
            _install_torch(next(str(need.specifier) for need in requirements if need.name == "torch"), ask)
        with tempfile.TemporaryDirectory() as folder:
            # Read after torch is in: on macOS, its installation has to change numpy.
            held = {(one.name or "").lower(): one.version for one in metadata.distributions()}
            constraints = Path(folder) / "constraints.txt"
            constraints.write_text("".join(f"{name}=={held[name]}\n" for name in HELD if name in held))
            slicer.packaging.pip_ensure(
                requirements,
                constraints=constraints,
                requester="PrepAblation",
                prompt_install=ask,
                prompt_restart=ask,
                show_progress=ask,
            )
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise InputError(
            f"The Python packages that PrepAblation needs were not installed ({error}). "
            "Try again, with an internet connection."
        ) from error
    if missing := missing_packages(needs):
        raise InputError(
            f"These Python packages are still missing: {', '.join(missing)}. Restart Slicer and try again."
        )


def _install_torch(versions: str, ask: bool) -> None:
    try:
        import PyTorchUtils  # noqa: PLC0415 (it belongs to another extension, which may be absent)
    except ModuleNotFoundError as error:
        raise InputError(
            "PrepAblation needs the PyTorch extension. Install it in the Extensions Manager, and restart Slicer."
        ) from error
    if PyTorchUtils.PyTorchUtilsLogic().installTorch(askConfirmation=ask, torchVersionRequirement=versions) is None:
        raise InputError(
            "PyTorch was not installed, and PrepAblation needs it. Try again, and accept the installation."
        )
