"""Reading the checkpoints of an nnU-Net v2 model's folds, without running any code in them."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.storage.listing import visible

FINAL, BEST = "checkpoint_final.pth", "checkpoint_best.pth"
# A checkpoint's training log holds numpy's numbers, which are read as `_Skipped` and so never reach numpy.
_IN_THE_LOG = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    "numpy.dtype",
    "numpy.ndarray",
)
# From the names of nnU-Net's layers to those of `PlannedUNet`.
_RENAMINGS = (
    (r"^((module|_orig_mod)\.)+", ""),
    (r"^encoder\.stem\.", "stem."),
    (r"^encoder\.stages\.(\d+)\.(0\.)?", r"encoder.\1."),
    (r"^decoder\.transpconvs\.", "upsampling."),
    (r"^decoder\.stages\.", "decoder."),
)


class _Skipped:
    """Takes the place of an object in a checkpoint that is not needed, whatever that was made from."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


class Checkpoint(NamedTuple):
    """One fold's weights, under the names of `PlannedUNet`'s layers, and how they were trained."""

    weights: dict[str, torch.Tensor]
    configuration: str
    trainer: str
    mirror_axes: tuple[int, ...]


def checkpoint_files(folder: Path, folds: tuple[str, ...], name: str) -> dict[str, Path]:
    """Find the checkpoint of each of these folds: by default of all numbered ones, or else of the fold `all`."""
    found = {path.parent.name[5:]: path for path in visible(folder.glob(f"fold_*/{name}"))}
    found = {fold: path for fold, path in found.items() if re.fullmatch(r"[0-9]{1,2}|all", fold)}
    wanted = folds or [fold for fold in found if fold != "all"] or ["all"]
    if missing := [fold for fold in wanted if fold not in found]:
        lacking = f"its fold_{missing[0][:20]} has no {name}" if folds else f"none of its folds has a {name}"
        has_best = name != BEST and any(folder.glob(f"fold_*/{BEST}"))
        raise InputError(f"{lacking}. Finish the training{', or give --checkpoint best' * has_best}.")
    return {fold: found[fold] for fold in wanted}


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint that holds only tensors and plain data. Any other is refused."""
    if torch.torch_version.TorchVersion(torch.__version__) < "2.6":
        raise InputError(
            "PyTorch reads checkpoints safely only from release 2.6 on. Upgrade it, or import on another computer."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise pickle.UnpicklingError("TorchScript")
        with torch.serialization.safe_globals([(_Skipped, name) for name in _IN_THE_LOG]):
            return _checkpoint(torch.load(path, map_location="cpu", weights_only=True))
    except (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        RuntimeError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise_shortage(error)
        raise InputError(
            f"{path.parent.name}/{path.name} is damaged, is not nnU-Net v2's, or holds objects that only running code "
            "could load, which we never do. Copy it again from the training's output."
        ) from error


def _checkpoint(saved: dict[str, Any]) -> Checkpoint:
    weights, heads = {}, {}
    for theirs, tensor in saved["network_weights"].items():
        name = theirs
        for pattern, replacement in _RENAMINGS:
            name = re.sub(pattern, replacement, name)
        volumetric = tensor.unsqueeze(2) if tensor.dim() == 4 else tensor
        if head := re.fullmatch(r"decoder\.seg_layers\.(\d+)\.(\w+)", name):
            heads[int(head[1]), head[2]] = volumetric
        elif ".all_modules." not in name and not name.startswith("decoder.encoder."):  # Those repeat other layers.
            weights[name] = volumetric
    # The heads of the coarser levels serve only deep supervision.
    weights |= {f"output.{part}": tensor for (level, part), tensor in heads.items() if level == max(heads)[0]}
    axes = tuple(map(int, saved.get("inference_allowed_mirroring_axes") or ()))
    return Checkpoint(weights, str(saved["init_args"]["configuration"]), str(saved["trainer_name"]), axes)
