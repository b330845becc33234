"""Choosing between the CPU and a CUDA GPU, without importing torch where there can be no such GPU."""

import ctypes
import functools
import sys
import warnings
from importlib import metadata

from SlicerPrepAblation.core.errors import InputError, InputWarning, require_research

_NO_GPU = "PyTorch finds no CUDA GPU"


def usable_device(name: str) -> str:
    """Turn the value of --device into "cpu" or "cuda". A GPU counts only once it has computed something.

    With "auto", a GPU that fails is passed over with a warning. With "cuda", it is an error.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"'{name}' is not a device. Give auto, cpu or cuda.")
    if name == "cpu" or (name == "auto" and not (_has_nvidia_driver() and _torch_may_have_cuda())):
        return "cpu"
    require_research("--device cuda", "torch")
    if not (fault := _gpu_fault()):
        return "cuda"
    if name == "cuda":
        raise InputError(f"{fault}. Use --device cpu, or install a CUDA build of PyTorch that suits the GPU's driver.")
    warnings.warn(f"{fault}, so the CPU is used. With --device cpu, the GPU is not tried.", InputWarning, stacklevel=2)
    return "cpu"


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_may_have_cuda() -> bool:
    try:
        return not metadata.version("torch").endswith("+cpu")
    except metadata.PackageNotFoundError:
        return False


@functools.cache
def _gpu_fault() -> str:
    """Say why the GPU can't be used, if it can't. An old card or driver is available, and fails at the first kernel."""
    import torch  # noqa: PLC0415 (takes seconds)

    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return _NO_GPU
        try:
            ones = torch.ones(1, 2, 3, 3, 3).to("cuda")
            total = torch.nn.functional.conv3d(ones, ones).relu().item()
        except (RuntimeError, AssertionError) as error:
            cause = str(error).strip().partition("\n")[0]
            return f"The GPU failed a small test ({cause})"
    return "" if total == ones.numel() else "The GPU gave a wrong answer in a small test"
