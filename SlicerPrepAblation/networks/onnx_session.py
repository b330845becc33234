"""Opening an exported network in ONNX Runtime. The package imports that library here and nowhere else."""

import functools
import os
from typing import TYPE_CHECKING

from SlicerPrepAblation.core.threads import CORES

if TYPE_CHECKING:
    from onnxruntime import InferenceSession  # type: ignore[import-untyped]

# Enough for the brain network and a model that has a network in two stages for each grade.
SESSIONS_KEPT = 8
_ONLY_FATAL_ERRORS = 4


@functools.lru_cache(SESSIONS_KEPT)
def open_session(graph: bytes) -> "InferenceSession":
    """Open a serialised ONNX graph on the CPU, with telemetry off. The same graph again gets the same session.

    It uses every core unless OMP_NUM_THREADS is set. A graph that refers to weights in other files is refused.
    """
    # The library starts its uploader, and stores a device identifier, unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # noqa: PLC0415

    onnxruntime.disable_telemetry_events()  # Older builds for Windows know only this switch.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS  # Other errors are raised as well.
    asked = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(asked) if asked.isdecimal() else CORES
    # Threads that spin while they wait would take the cores from reading and writing.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    # Each layer's memory is freed as soon as it has been used. Keeping it for later raises the peak and saves no time.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
