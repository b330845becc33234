"""Stand-ins for the base classes in slicer/ScriptedLoadableModule.py."""

import unittest


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent

    def setup(self):
        """Slicer adds its Reload and Test section here, in developer mode."""


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


class qSlicerScriptedLoadableModule:
    """qSlicerScriptedLoadableModule.h: the properties that a module may set."""

    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "path", "title")
