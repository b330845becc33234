"""The widget that Slicer makes for each of our modules."""

import importlib

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget


class PanelWidget(ScriptedLoadableModuleWidget):
    """Holds the class `Panel` of the Python module `PANEL`, which Slicer's start-up doesn't have to wait for."""

    PANEL: str

    def setup(self) -> None:
        super().setup()
        self.panel = importlib.import_module(self.PANEL).Panel()
        self.layout.addWidget(self.panel.widget)
        self.layout.addStretch(1)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
