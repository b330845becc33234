"""Installing what the child process needs, without moving any package that is installed."""

import importlib
import subprocess
import tempfile
from enum import IntEnum
from importlib import metadata
from pathlib import Path

import slicer.packaging
from slicer.i18n import tr as _

from SlicerPrepAblation.core.errors import InputError

_PACKAGE = Path(__file__).parents[1]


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
    if old := [need for need in requirements if need.name in missing and slicer.packaging.pip_check(need.name)]:
        raise InputError(
            _(
                "PrepAblation needs another version of {name}, and changes no package that other extensions may use. "
                "To change it yourself, type this in the Python console: {command}"
            ).format(name=old[0].name, command=f"slicer.util.pip_install('{old[0].name}{old[0].specifier}')")
        )
    try:
        if "torch" in missing:
            _install_torch(next(str(need.specifier) for need in requirements if need.name == "torch"), ask)
        with tempfile.TemporaryDirectory() as folder:
            # Written after torch is in: on macOS, its installation has to change numpy.
            (constraints := Path(folder) / "constraints.txt").write_text(_constraints())
            slicer.packaging.pip_ensure(
                requirements,
                constraints=constraints,
                requester="PrepAblation",
                prompt_install=ask,
                prompt_restart=ask,
                show_progress=ask,
            )
    except RuntimeError as error:  # The user declined, or another installation is under way.
        raise InputError(
            _("Nothing was installed ({cause}). Start again when you want the packages.").format(cause=error)
        ) from error
    except subprocess.CalledProcessError as error:
        raise InputError(
            _("pip could not install the packages. Check the internet connection; Slicer's log has pip's reason.")
        ) from error
    if missing := missing_packages(needs):
        raise InputError(
            _("These Python packages are still missing: {names}. Restart Slicer and try again.").format(
                names=", ".join(missing)
            )
        )


def _constraints() -> str:
    """Every installed package at its version. Slicer has no compiler, so an older wheel beats a newer source."""
    names = sorted({one.name for one in metadata.distributions() if one.name})
    return "".join(["--prefer-binary\n", *(f"{name}=={metadata.version(name)}\n" for name in names)])


def _install_torch(versions: str, ask: bool) -> None:
    try:
        import PyTorchUtils  # noqa: PLC0415 (it belongs to another extension, which may be absent)
    except ModuleNotFoundError as error:
        raise InputError(
            _("PrepAblation needs the PyTorch extension. Install it in the Extensions Manager, and restart Slicer.")
        ) from error
    if PyTorchUtils.PyTorchUtilsLogic().installTorch(askConfirmation=ask, torchVersionRequirement=versions) is None:
        raise InputError(
            _("PyTorch was not installed, and PrepAblation needs it. Try again, and accept the installation.")
        )
