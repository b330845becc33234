"""What each of our modules gives Slicer: a description, a logic for scripts, a widget and a self test.

Slicer imports this as it starts, so the panels and what they need are imported only when they are first used.
"""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from SlicerPrepAblation.bridge import installation, scene, tasks, views
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.parameters import Parameters

# A script's case: a study's UID in the DICOM database, volumes by their sequence, or `None` for the demo study.
Scans = str | Mapping[str, scene.Node] | None
HOME_PAGE = "https://github.com/SlicerPrepAblation/SlicerPrepAblation"
# Slicer makes its dock as wide as a module asks for. Asking for just this keeps it from following our texts.
_PANEL_WIDTH = 420
_DEPENDENCIES = ("DICOM", "SegmentEditor", "Segmentations", "SubjectHierarchy", "Volumes")


class Module(ScriptedLoadableModule):
    """A module's description, which a subclass gives in class attributes.

    The subclass must name `ScriptedLoadableModule` as a base too, or Slicer won't find it in a dropped folder.

    Attributes:
        MANUAL_PAGE: The page of the manual that the help links to.
        ALSO_NEEDS: Slicer's modules that it depends on, beyond the usual ones.
    """

    TITLE: str
    PURPOSE: str
    MANUAL_PAGE: str
    CREDIT = ""
    ALSO_NEEDS: Sequence[str] = ()

    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        link = f'<a href="{HOME_PAGE}/blob/main/docs/{self.MANUAL_PAGE}">{_("The manual")}</a>'
        self.parent.title = self.TITLE
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        self.parent.dependencies = [*_DEPENDENCIES, *self.ALSO_NEEDS]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = f"{self.PURPOSE} {_('A research tool, not a medical device.')} {link}"
        self.parent.acknowledgementText = self.CREDIT

    def setup(self) -> None:
        """Called by Slicer once the module is loaded. A saved scene needs our rules even if no panel is opened."""
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, _on_scene_loaded)


def _on_scene_loaded(*_arguments: object) -> None:
    if any(map(scene.is_ours, scene.segmentations())):
        from SlicerPrepAblation.bridge.nesting import keep_nested  # noqa: PLC0415

        current()
        keep_nested()


class Logic(ScriptedLoadableModuleLogic):
    """A module's work without its panel. Each call returns when the work is done, or raises `InputError`."""

    def run(self, *arguments: str | Path) -> list[dict]:
        """Run the command line in Slicer's Python, and return what it prints for `--json`."""
        installation.install_for(*map(str, arguments))
        return tasks.wait_for(tasks.command([*map(str, arguments), "--json"])).rows()

    def run_on(self, scans: Scans, *command: str | Path) -> dict:
        """Run a command on one case, in a new results folder, and return its outcome."""
        from SlicerPrepAblation.bridge import inputs  # noqa: PLC0415

        installation.install_for(*map(str, command))
        choice = tasks.wait_for(inputs.choice_of(scans))
        return tasks.wait_for(inputs.run_on(choice, list(map(str, command))))


class PanelWidget(ScriptedLoadableModuleWidget):
    """A module's widget, which holds the class `Panel` from the file `panel.py` in the module's `Lib` folder."""

    LOGIC: type[Logic]

    def setup(self) -> None:
        super().setup()
        self.logic = self.LOGIC()
        self.parameters = Parameters(self.logic.getParameterNode)
        self.panel = importlib.import_module(f"{self.moduleName}Lib.panel").Panel(self.parameters)
        self.panel.runner.is_open = False
        self.parameters.restore()
        self.panel.widget.setMinimumWidth(_PANEL_WIDTH)
        self.panel.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self.layout.addWidget(self.panel.widget, 1)
        # The start-up module is built before the DICOM database is opened.
        slicer.app.startupCompleted.connect(self._on_started)

    def _on_started(self) -> None:
        if self.panel.runner.is_open:
            self.enter()

    def enter(self) -> None:
        self.panel.runner.is_open = True
        with self.panel.runner.reporting():
            self.panel.enter()

    def exit(self) -> None:
        self.panel.runner.is_open = False
        with self.panel.runner.reporting():
            self.panel.exit()
        self.parameters.store()
        views.restore_layout()

    def cleanup(self) -> None:
        self.panel.runner.is_open = False
        self.parameters.release()
        self.panel.cleanup()


class SelfTest(ScriptedLoadableModuleTest):
    """What Reload and Test, and CTest, run: every method whose name begins with `test`."""

    def runTest(self) -> None:  # noqa: N802
        for name in dir(self):
            if name.startswith("test"):
                getattr(self, name)()
        self.delayDisplay("Test passed")
