"""The Follow module, which goes from a patient's visits to the changes between them."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
if find_spec("SlicerPrepAblation") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from SlicerPrepAblation.bridge import installation, module, tasks, views
from SlicerPrepAblation.bridge.module import Module
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.locations import DEFAULT_MODEL

if TYPE_CHECKING:
    from PrepAblationFollowLib.follow_up import FollowUp


class PrepAblationFollow(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Follow")
    PURPOSE = _("Compares a patient's visits: volumes over time, and each lesion that is new, has grown or has shrunk.")
    MANUAL_PAGE = "clinician/follow.md#in-slicer"
    ALSO_NEEDS = ("Plots",)

    def setup(self) -> None:
        super().setup()
        slicer.app.startupCompleted.connect(views.add_layouts)


class PrepAblationFollowLogic(module.Logic):
    """The calls by which a script uses this module."""

    def follow(self, study_uids: Sequence[str], model: str = DEFAULT_MODEL, device: str = "auto") -> "FollowUp":
        """Compare one patient's studies in the DICOM database. The outcome has the `visits`, and their `report`."""
        from PrepAblationFollowLib import follow_up

        installation.install_for("follow", f"--model={model}", f"--device={device}")
        return tasks.wait_for(follow_up.follow(follow_up.Request(tuple(study_uids), model, device)))

    def decide(self, followed: "FollowUp", case: str, number: int, *, accepted: bool, reader: str = "") -> None:
        """Accept or reject the change with this number in a visit's `comparison`."""
        followed.decide(case, number, accepted)
        tasks.wait_for(followed.save_decisions(reader))

    def export(
        self,
        followed: "FollowUp",
        case: str,
        destination: Path | str,
        *,
        to_database: bool = True,
        reader: str = "",
        comment: str = "",
    ) -> Path:
        """Write a visit's mask, report and DICOM objects to a folder in `destination`, and return that."""
        from SlicerPrepAblation.bridge.exporting import Request

        return tasks.wait_for(followed.export(case, Request(Path(destination), to_database, reader, comment)))


class PrepAblationFollowWidget(module.PanelWidget):
    LOGIC = PrepAblationFollowLogic


class PrepAblationFollowTest(module.SelfTest):
    def test_fewer_than_two_visits_are_refused(self) -> None:
        """A self test must leave the user's database alone, so it has no patient to follow."""
        with self.assertRaisesRegex(InputError, "at least two"):
            PrepAblationFollowLogic().follow([])
