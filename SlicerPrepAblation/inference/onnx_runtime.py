"""The light runtime: a model's exported graphs in ONNX Runtime, on the CPU."""

from collections.abc import Mapping

import numpy as np

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.inference.runtime import Stage
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import graph_name
from SlicerPrepAblation.networks.onnx_session import open_session


class OnnxRuntime:
    """A `Runtime` for the graphs that were exported with a model, which are given by file name."""

    name, device = "onnxruntime", "cpu"
    # Small tiles follow a lesion's outline closely, and stay in the processor's cache.
    tile = (12, 12, 12)

    def __init__(self, card: Card, graphs: Mapping[str, bytes]) -> None:
        keys = [(stage, grade) for stage in card.network.STAGES for grade in card.network_grades]
        self._stages = {key: open_stage(graphs.get(graph_name(*key), b"")) for key in keys}

    def run(self, stage: str, grade: Grade | None, *inputs: np.ndarray) -> np.ndarray:
        return self._stages[stage, grade](*inputs)


def open_stage(graph: bytes) -> Stage:
    """Open an exported graph as a function of arrays."""
    try:
        session = open_session(graph)
    except ImportError:
        raise
    except Exception as error:  # The library's errors have no base class of their own.
        raise_shortage(error)
        raise InputError(
            "ONNX Runtime can't open the model's exported network. Export it again with 'models import'."
        ) from error

    def run(*inputs: np.ndarray) -> np.ndarray:
        slots = zip(session.get_inputs(), inputs, strict=True)
        return session.run(None, {slot.name: np.ascontiguousarray(array[None]) for slot, array in slots})[0][0]

    return run
