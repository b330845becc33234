"""A card for a MONAI bundle, from its configuration. Nothing in the bundle is run, so what needs running is refused.

It uses the standard library alone, as Slicer's own process shows the card too.
"""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import CAVITY, ENHANCING, ET, LESION, NECROSIS, OEDEMA, RC, TC, WT
from SlicerPrepAblation.core.labels import Segment
from SlicerPrepAblation.core.sequences import Sequence, common_other_called, sequence_called
from SlicerPrepAblation.models.bundle_config import BundleConfig

# A bundle that neither turns nor resamples its input expects files like those of BraTS.
_BRATS_AXES, _BRATS_FIELD = "LPS", (240, 240, 155)
_PLUMBING_TRANSFORMS = (
    "LoadImaged",
    "EnsureChannelFirstd",
    "EnsureTyped",
    "ToTensord",
    "ToDeviced",
    "Invertd",
    "SaveImaged",
)
_REGION_OF = {OEDEMA: WT, NECROSIS: TC, ENHANCING: ET, LESION: LESION.key, CAVITY: RC}
_USE_TORCHSCRIPT = "Export its network as TorchScript, and write a card for that."
_DISABLE = 'If masks without that step will do, give it "_disabled_": true in inference.json.'


def bundle_card(configs: Path) -> dict[str, Any]:
    """Translate the configuration folder of a MONAI bundle into the content of a card."""
    with about(f"The MONAI bundle {configs.parent.name}"):
        try:
            metadata, config = (
                json.loads((configs / f"{name}.json").read_bytes()) for name in ("metadata", "inference")
            )
            return _card(metadata, BundleConfig(config))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, StopIteration) as error:
            raise InputError(
                f"its metadata.json or inference.json lacks something or can't be read ({error!r}). {_USE_TORCHSCRIPT}"
            ) from error


def _card(metadata: dict, config: BundleConfig) -> dict[str, Any]:
    inputs, outputs = (_channels(metadata["network_data_format"][side]) for side in ("inputs", "outputs"))
    if unknown := [name for name in inputs if not (sequence_called(name) or common_other_called(name))]:
        raise InputError(f"its input '{unknown[0]}' is no sequence that we know. Use a bundle for brain MRI.")
    meanings = list(map(segment_called, outputs))
    ((architecture, arguments),), ((_, inferer),) = (
        config.components(f"@{part}") for part in ("network_def", "inferer")
    )
    recipe, axes = _recipe(config)
    _check_postprocessing(config, meanings)
    return {
        "about": {
            "name": metadata.get("name", "MONAI bundle"),
            "description": f"{metadata.get('description', '').rstrip('.')}.".lstrip("."),
            "credit": "; ".join(filter(None, (metadata.get("authors"), metadata.get("data_source")))),
            "terms": f"{metadata.get('intended_use', '').rstrip('.')}. The bundle's own licence applies.".lstrip(". "),
        },
        "sequences": [str(Sequence(name)) for name in inputs],
        "regions": [str(region) for segment, region in _REGION_OF.items() if segment in meanings],
        "recipe": recipe,
        "network": {
            "name": "monai",
            "architecture": architecture,
            "arguments": config.literal(arguments),
            "axes": axes,
            "outputs": outputs,
            "window": config.literal(inferer["roi_size"]),
        },
        "prediction": {"mirror": False, "overlap": config.literal(inferer.get("overlap", 0.25))},
    }


def _channels(side: dict) -> list[str]:
    (described,) = side.values()
    return [described["channel_def"][str(number)] for number in range(described["num_channels"])]


def _transforms(config: BundleConfig, part: str, known: Collection[str]) -> dict[str, dict]:
    """Return the enabled transforms of a part, in order and without plumbing. Any that is not `known` is refused."""
    found: dict[str, dict] = {}
    for spelling, settings in config.components(f"@{part}"):
        name = re.sub("(D|Dict)$", "d", spelling)
        if name in _PLUMBING_TRANSFORMS:
            continue
        if name not in known or name in found:
            advice = _DISABLE if part == "postprocessing" else _USE_TORCHSCRIPT
            raise InputError(f"we have no step like its {'second ' * (name in found)}{name[:80]} in {part}. {advice}")
        found[name] = settings
    return found


def _check_postprocessing(config: BundleConfig, meanings: list[Segment | None]) -> None:
    """Refuse a bundle that makes a mask of its network's outputs in any other way than we do."""
    after = _transforms(config, "postprocessing", ("Activationsd", "AsDiscreted", "Lambdad"))
    activation, discrete = (config.literal(after.get(name, {})) for name in ("Activationsd", "AsDiscreted"))
    competes = None in meanings
    if (
        bool(activation.get("sigmoid")) == competes
        or activation.get("other")
        or (discrete.get("argmax") and not competes)
    ):
        raise InputError(
            f"it needs either a sigmoid for each region, or a softmax with a background. {_USE_TORCHSCRIPT}"
        )
    threshold = discrete.get("threshold")
    has_probabilities = list(after)[:1] == ["Activationsd"] and (activation.get("sigmoid") or activation.get("softmax"))
    if threshold is not None and not discrete.get("argmax") and not (threshold == 0.5 and has_probabilities):
        raise InputError(f"its threshold is not a probability of 0.5, as ours is. {_USE_TORCHSCRIPT}")
    if "Lambdad" in after and not (
        list(after)[-2:] == ["AsDiscreted", "Lambdad"] and _only_numbers_labels(after["Lambdad"], meanings)
    ):
        raise InputError(f"the Lambdad in its postprocessing is code, which we don't run. {_DISABLE}")


def _only_numbers_labels(settings: dict, meanings: list[Segment | None]) -> bool:
    """Whether a function only gives a voxel the number of its innermost region, as that of the BraTS bundle does."""
    text, choice = str(settings.get("func")).replace(" ", ""), r"torch\.where\(x\[\[(\d)\]\]>0,[1-9]\d*,"
    tried = [meanings[int(channel)] for channel in re.findall(choice, text)]
    return bool(re.fullmatch(rf"\$lambdax:({choice})+0\)+", text)) and tried == [ENHANCING, NECROSIS, OEDEMA]


def _recipe(config: BundleConfig) -> tuple[list[dict], str]:
    """Translate a bundle's transforms into a recipe and an axis order.

    The recipe first aligns and strips a raw study, as the bundle's training data had been.
    """
    transforms = _transforms(config, "preprocessing", ("Orientationd", "Spacingd", "NormalizeIntensityd"))
    normalise = config.literal(transforms.get("NormalizeIntensityd", {}))
    if not (normalise.get("nonzero") and normalise.get("channel_wise")) or {"subtrahend", "divisor"} & set(normalise):
        raise InputError(f"it doesn't z-score each channel over its non-zero voxels, as we do. {_USE_TORCHSCRIPT}")
    spacing_mm, *others = set(config.literal(transforms.get("Spacingd", {}).get("pixdim", [1])))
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
    return recipe, config.literal(transforms.get("Orientationd", {}).get("axcodes", _BRATS_AXES))
