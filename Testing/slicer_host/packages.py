"""A stand-in for slicer/packaging.py that never runs pip. Tests say what is absent and how the user answers."""

from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


class Packaging:
    def __init__(self):
        self.absent, self.user_accepts, self.installs = set(), True, []
        self.too_old = set()

    def load_requirements(self, path):
        return [Requirement(line) for line in Path(path).read_text().splitlines() if line and not line.startswith("#")]

    def pip_check(self, req):
        if isinstance(req, str):
            return req not in self.absent
        if req.marker and not req.marker.evaluate():
            return True
        return req.name not in self.absent | self.too_old and metadata.version(req.name) in req.specifier

    def pip_ensure(
        self,
        requirements,
        constraints=None,
        prompt_install=True,
        prompt_restart=True,
        requester=None,
        show_progress=True,
    ):
        if missing := [req.name for req in requirements if not self.pip_check(req)]:
            if prompt_install and not self.user_accepts:
                raise RuntimeError("User declined package installation")
            dialogs = prompt_install or prompt_restart or show_progress
            self.installs.append({"names": missing, "held": Path(constraints).read_text().split(), "dialogs": dialogs})
            self.absent -= set(missing)

    def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        """PyTorchUtilsLogic's, from the PyTorch extension."""
        if askConfirmation and not self.user_accepts:
            return None
        self.installs.append({"names": [f"torch{torchVersionRequirement}"], "dialogs": askConfirmation})
        self.absent.discard("torch")
        return object()
