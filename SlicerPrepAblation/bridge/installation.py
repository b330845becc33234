"""Installs the Python packages that a job needs, without moving any package that is installed."""

import argparse
import importlib
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from importlib import metadata
from pathlib import Path

import slicer.packaging
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import workers
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.locations import DEFAULT_MODEL, needs_torch

_PACKAGE = Path(__file__).parents[1]
_RESEARCH_COMMANDS = ("audit", "compare", "models", "review", "study", "train")


class Packages(IntEnum):
    """A set of packages, which includes the sets before it. Only the first does without torch."""

    SEGMENTING = 1
    RESEARCH = 2
    CRIMES = 3


# Checking takes a tenth of a second, so a set that is complete is not checked again before each job.
_found_complete: set[Packages] = set()


def packages_for(command: Sequence[str]) -> Packages:
    """The packages that a command line needs. Segmenting needs torch only for CUDA and for some kinds of model."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?")
    for option in ("--device", "--model"):
        parser.add_argument(option, nargs="?", default="")
    parser.add_argument("--card", nargs="?", type=Path)
    options = parser.parse_known_args(command)[0]
    if options.name == "crimes":
        return Packages.CRIMES
    needs_research = options.name in _RESEARCH_COMMANDS or str(options.device).startswith("cuda")
    if options.model or options.name in ("segment", "demo"):
        with suppress(InputError):  # The command itself says what is wrong with the model.
            model = options.model or DEFAULT_MODEL
            needs_research |= needs_torch(model, card=options.card) or "atlas" in read_card(model).steps
    return Packages.RESEARCH if needs_research else Packages.SEGMENTING


def install_for(*command: str) -> None:
    """Offer to install what a command line needs, or raise `InputError`."""
    install_missing(packages_for(command), ask=True)


def start_worker_ahead() -> None:
    """Have a worker ready for the next job. Before the packages are installed it would have nothing to load."""
    if not workers.running and not missing_packages():
        workers.start_ahead()


def missing_packages(needs: Packages = Packages.SEGMENTING) -> list[str]:
    """The names of those that are absent or too old."""
    if needs in _found_complete:
        return []
    importlib.invalidate_caches()
    missing = [need.name for need in _requirements(needs) if not slicer.packaging.pip_check(need)]
    if not missing:
        _found_complete.add(needs)
    return missing


def _requirements(needs: Packages) -> list:
    files = ["requirements.txt", "requirements-research.txt", "requirements-crimes.txt"][:needs]
    listed = (need for name in files for need in slicer.packaging.load_requirements(_PACKAGE / name))
    return [need for need in listed if not need.marker or need.marker.evaluate()]


def install_missing(needs: Packages, *, ask: bool) -> None:
    """Install what is missing, or raise `InputError`. If `ask` is false, no dialog appears."""
    if not (missing := missing_packages(needs)):
        return
    workers.end_idle()  # It would go on with the packages that it has loaded, and on Windows lock their files.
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
            _install_torch(",".join(str(need.specifier) for need in requirements if need.name == "torch"), ask)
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
            _("This job needs the PyTorch extension. Install it in the Extensions Manager, and restart Slicer.")
        ) from error
    if PyTorchUtils.PyTorchUtilsLogic().installTorch(askConfirmation=ask, torchVersionRequirement=versions) is None:
        raise InputError(_("PyTorch was not installed, and this job needs it. Try again, and accept the installation."))
