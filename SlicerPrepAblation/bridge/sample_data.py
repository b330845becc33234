"""The synthetic study as loaded volumes, for Slicer's Sample Data module. Nothing is downloaded."""

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import hierarchy, nodes, tasks, views
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom


def load_synthetic_study() -> dict[Sequence, Node]:
    """Draw the synthetic study, show it, and return its volumes by their sequence."""
    phantom, name = tasks.wait_for(tasks.in_thread(draw_phantom)), _("Synthetic demo")
    volumes = {s: nodes.new_volume(image, f"{name} {s.name}") for s, image in phantom.scans.items()}
    for volume in volumes.values():
        volume.CreateDefaultDisplayNodes()
    hierarchy.file_under(hierarchy.new_study_item(name), list(volumes.values()))
    views.show(volumes[Sequence.T1CE], reset=True)
    return volumes
