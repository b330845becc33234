"""Keeps a panel's choices in its module's parameter node, which is saved with a scene and which scripts can set."""

from collections.abc import Callable

import slicer

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.scene import Node


class Parameters(slicer.util.VTKObservationMixin):
    """Ties controls to the parameter node. Nothing is stored or restored until `restore` is first called.

    `get_node` gives the parameter node. `on_restored` is called after values from it have been put into the panel.
    """

    def __init__(self, get_node: Callable[[], Node]) -> None:
        super().__init__()
        self.on_restored: Callable[[], None] = lambda: None
        self._get_node = get_node
        self._kept: dict[str, tuple[Callable[[], str], Callable[[str], None]]] = {}
        self._node_boxes: dict[str, tuple[Widget, Callable[[Node], None]]] = {}
        self._is_updating = True
        self._soon = controls.timer(0, self.restore, once=True)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartSaveEvent, self.store)
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            self.addObserver(scene, event, self._on_node_changed)

    def keep(self, name: str, read: Callable[[], str], write: Callable[[str], None], signal: Widget = None) -> None:
        """Keep a value under `name`. It is stored on `signal`, with any other value, and as the scene is saved."""
        self._kept[name] = (read, write)
        if signal is not None:
            signal.connect(self.store)

    def keep_combo(self, box: Widget) -> None:
        """Keep a combo box's key. A stored value that is not among its entries is ignored."""

        def write(key: str) -> None:
            if (index := box.findData(key)) >= 0:
                box.setCurrentIndex(index)

        self.keep(box.property("objectName"), lambda: controls.chosen_key(box), write, box.currentIndexChanged)

    def keep_check(self, box: Widget) -> None:
        """Keep whether a check box is ticked."""
        name = box.property("objectName")
        self.keep(name, lambda: str(box.isChecked()).lower(), lambda text: box.setChecked(text == "true"), box.clicked)

    def keep_number(self, box: Widget) -> None:
        """Keep a spin box's value."""
        name = box.property("objectName")
        self.keep(
            name, lambda: str(box.property("value")), lambda text: box.setProperty("value", text), box.valueChanged
        )

    def keep_node(self, box: Widget, write: Callable[[Node], None]) -> None:
        """Keep a node selector's choice as a node reference, which stays right if loading a scene changes the IDs."""
        self._node_boxes[box.property("objectName")] = (box, write)
        box.currentNodeIDChanged.connect(self.store)

    def store(self, *_arguments: object) -> None:
        """Write the controls' values to the parameter node."""
        if self._is_updating or self._soon.isActive() or slicer.mrmlScene.IsClosing() or slicer.mrmlScene.IsImporting():
            return
        self._is_updating = True
        try:
            with slicer.util.NodeModify(node := self._get_node()):
                for name, (read, _write) in self._kept.items():
                    node.SetParameter(name, read())
                for name, (box, _write) in self._node_boxes.items():
                    node.SetNodeReferenceID(name, box.property("currentNodeID") or None)
        finally:
            self._is_updating = False

    def restore(self) -> None:
        """Put the parameter node's values into the controls."""
        self._is_updating, node = True, self._get_node()
        try:
            current().synchronise()  # The panel first follows the views, and then takes the stored choices.
            self.removeObservers(self._on_modified)
            self.addObserver(node, "ModifiedEvent", self._on_modified)
            for name, (read, write) in self._kept.items():
                if node.HasParameter(name) and node.GetParameter(name) != read():
                    write(node.GetParameter(name))
            for name, (_box, take) in self._node_boxes.items():
                if (chosen := node.GetNodeReference(name)) is not None:
                    take(chosen)
        finally:
            self._is_updating = False
        self.on_restored()
        self.store()

    def release(self) -> None:
        """Stop storing and restoring, for good."""
        self._is_updating = True
        self._soon.stop()
        self.removeObservers()

    def _on_modified(self, *_arguments: object) -> None:
        if not self._is_updating:
            self._soon.start()

    def _on_node_changed(self, *_arguments: object) -> None:
        self._soon.start()
