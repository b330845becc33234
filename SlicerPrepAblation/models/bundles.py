"""A card for a MONAI bundle, from its configuration. Nothing in the bundle is run, so what needs running is refused.

It uses the standard library alone, as Slicer's own process shows the card too.
"""

import json
import re
from pathlib import Path
from typing import Any

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import CAVITY, ENHANCING, ET, LESION, NECROSIS, OEDEMA, RC, TC, WT
from SlicerPrepAblation.core.sequences import sequence_called

# A bundle that neither turns nor resamples its input expects files like those of BraTS.
_BRATS_AXES, _BRATS_FIELD = "LPS", (240, 240, 155)
_PLUMBING_TRANSFORMS = ("LoadImaged", "EnsureChannelFirstd", "EnsureTyped", "ToTensord")
_REGION_OF = {OEDEMA: WT, NECROSIS: TC, ENHANCING: ET, LESION: LESION.key, CAVITY: RC}
_USE_TORCHSCRIPT = "Export its network as TorchScript, and write a card for that."


def bundle_card(configs: Path) -> dict[str, Any]:
    """Translate the configuration folder of a MONAI bundle into the content of a card."""
    with about(f"The MONAI bundle {configs.parent.name}"):
        try:
            metadata, config = (
                json.loads((configs / f"{name}.json").read_bytes()) for name in ("metadata", "inference")
            )
            return _card(metadata, config)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, StopIteration) as error:
            raise InputError(
                f"its metadata.json or inference.json lacks something or can't be read ({error!r}). {_USE_TORCHSCRIPT}"
            ) from error


def _card(metadata: dict, config: dict) -> dict[str, Any]:
    inputs, outputs = (_channels(metadata["network_data_format"][side]) for side in ("inputs", "outputs"))
    if unknown := [name for name in inputs if sequence_called(name) is None]:
        raise InputError(f"its input '{unknown[0]}' is none of T1, T1CE, T2 and FLAIR. Use a bundle for brain MRI.")
    meanings = set(map(segment_called, outputs))
    network = _literal(config["network_def"], config)
    recipe, axes = _recipe(_transforms(config, "preprocessing"), config)
    after = _transforms(config, "postprocessing")
    if bool(after.get("Activationsd", {}).get("sigmoid")) == (None in meanings):
        raise InputError(
            f"it needs either a sigmoid for each region, or a softmax with a background. {_USE_TORCHSCRIPT}"
        )
    if _literal(after.get("AsDiscreted", {}).get("threshold", 0.5), config) != 0.5:
        raise InputError(f"its threshold is not 0.5, as ours is. {_USE_TORCHSCRIPT}")
    return {
        "about": {
            "name": metadata.get("name", "MONAI bundle"),
            "description": f"{metadata.get('description', '').rstrip('.')}.".lstrip("."),
            "credit": "; ".join(filter(None, (metadata.get("authors"), metadata.get("data_source")))),
            "terms": f"{metadata.get('intended_use', '').rstrip('.')}. The bundle's own licence applies.".lstrip(". "),
        },
        "sequences": [str(sequence_called(name)) for name in inputs],
        "regions": [str(region) for segment, region in _REGION_OF.items() if segment in meanings],
        "recipe": recipe,
        "network": {
            "name": "monai",
            "architecture": network.pop("_target_").rpartition(".")[2],
            "arguments": network,
            "axes": axes,
            "outputs": outputs,
            "window": _literal(config["inferer"]["roi_size"], config),
        },
        "prediction": {"mirror": False, "overlap": _literal(config["inferer"].get("overlap", 0.25), config)},
    }


def _channels(side: dict) -> list[str]:
    (described,) = side.values()
    return [described["channel_def"][str(number)] for number in range(described["num_channels"])]


def _transforms(config: dict, part: str) -> dict[str, dict]:
    steps = config[part]["transforms"]
    return {re.sub("(D|Dict)$", "d", step["_target_"].rpartition(".")[2]): step for step in steps}


def _recipe(transforms: dict[str, dict], config: dict) -> tuple[list[dict], str]:
    """Translate a bundle's transforms into a recipe and an axis order.

    The recipe first aligns and strips a raw study, as the bundle's training data had been.
    """
    if unknown := set(transforms) - {*_PLUMBING_TRANSFORMS, "Orientationd", "Spacingd", "NormalizeIntensityd"}:
        raise InputError(f"we have no step like its {min(unknown)}. {_USE_TORCHSCRIPT}")
    normalise = transforms.get("NormalizeIntensityd", {})
    if not (normalise.get("nonzero") and normalise.get("channel_wise")) or {"subtrahend", "divisor"} & set(normalise):
        raise InputError(f"it doesn't z-score each channel over its non-zero voxels, as we do. {_USE_TORCHSCRIPT}")
    spacing_mm, *others = set(_literal(transforms.get("Spacingd", {}).get("pixdim", [1]), config))
    if others:
        raise InputError(f"its voxels are not cubes. {_USE_TORCHSCRIPT}")
    # Its normalisation layers see the blank margins too, so it gets the field that it was trained on.
    recipe: list[dict] = [
        {"step": "align"},
        {"step": "resample", "spacing_mm": spacing_mm},
        {"step": "strip", "crop": False},
        {"step": "crop", "size": [round(side / spacing_mm) for side in _BRATS_FIELD]},
        {"step": "zscore", "clip_percent": 0},
    ]
    return recipe, _literal(transforms.get("Orientationd", {}).get("axcodes", _BRATS_AXES), config)


def _literal(value: Any, config: dict) -> Any:  # noqa: ANN401 (any JSON)
    """Fill in the @references of a setting, and refuse any that is code."""
    if isinstance(value, dict):
        return {key: _literal(item, config) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item, config) for item in value]
    if isinstance(value, str) and value.startswith(("$", "%")):
        raise InputError(f"its setting '{value[:60]}' is code, which we don't run. Write its value there instead.")
    return _literal(config[value[1:]], config) if isinstance(value, str) and value.startswith("@") else value
