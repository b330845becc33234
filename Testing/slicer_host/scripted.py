"""Stand-ins for the base classes in slicer/ScriptedLoadableModule.py."""

import unittest

import slicer


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        """Slicer adds its Reload and Test section here, in developer mode."""


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        name = type(self).__name__.removesuffix("Logic")
        if (node := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode")) is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(name)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


class qSlicerScriptedLoadableModule:
    """qSlicerScriptedLoadableModule.h: the properties that a module may set."""

    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "path", "title")
