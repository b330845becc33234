"""The files of a model's click network. Slicer's own process uses this too, so it needs only the standard library.

They are no part of the model's fingerprint, so adding or replacing them leaves its masks and results as they are.
"""

import shutil
from pathlib import Path

CLICK_CARD = "clicks.json"
CLICK_WEIGHTS = "clicks.safetensors"
CLICK_GRAPHS = {"locate": "clicks-locate.onnx", "refine": "clicks-refine.onnx"}


def has_click_network(folder: Path) -> bool:
    """Tell whether a model's folder, or a result's, holds a click network."""
    return (folder / CLICK_CARD).is_file()


def copy_click_network(source: Path, target: Path, *, with_weights: bool = True) -> None:
    """Copy any click network from one folder to another. Only further training needs its weights."""
    for name in (CLICK_CARD, *CLICK_GRAPHS.values(), *[CLICK_WEIGHTS] * with_weights):
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)
