"""The work of `models import` on a trained nnU-Net v2 folder, which needs torch."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_schemes import if_custom
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.datasets.layouts.decathlon import DESCRIPTION, channel_sequence
from SlicerPrepAblation.datasets.layouts.nnunet_labels import nnunet_labels
from SlicerPrepAblation.models import nnunet_plans
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import NNUNET_PLANS
from SlicerPrepAblation.models.network_specs import NnUNetV2Spec
from SlicerPrepAblation.models.nnunet_checkpoints import BEST, FINAL, Checkpoint, checkpoint_files, read_checkpoint
from SlicerPrepAblation.models.weights import write_model
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.storage.atomic import check_unused, new_folder
from SlicerPrepAblation.storage.listing import visible
from SlicerPrepAblation.storage.schema import settings_in, validated

# nnU-Net's own trainers change how a network learns. What any of them changes of the network shows in its weights.
_OWN_TRAINERS = (
    r"nnUNetTrainer(_?(\d+epochs?|NoMirroring|onlyMirror01|NoDA|DA5|DAOrd0|DASegOrd0|Segord0|BN|CosAnneal"
    r"|NoDeepSupervision|(Dice|CE|TopK10|DiceCE|DiceTopK10)Loss|noSmooth|(Vanilla)?Adam(\den\d)?))*"
)
_CITATION = "Trained with nnU-Net (Isensee et al., Nature Methods 18, 2021)."


@dataclass(frozen=True)
class NnUNetChoices:
    """What a user may state about an nnU-Net model. Whatever is left out is as nnU-Net's own predictor has it.

    Attributes:
        sequences: The sequence of each channel, if `dataset.json` doesn't tell.
        axes: The axis order of the training files, such as LPS, to which every scan is then turned.
        skull: Whether a whole head is stripped first. By default it is if the training scans seem to have been.
    """

    sequences: tuple[Sequence, ...] = ()
    folds: tuple[str, ...] = ()
    checkpoint: Literal["final", "best"] = "final"
    axes: str | None = None
    skull: Literal["keep", "strip"] | None = None
    mirror: bool = True


def import_nnunet(
    source: Path,
    output: Path,
    choices: NnUNetChoices = NnUNetChoices(),
    on_notice: Callable[[str], None] = ignore,
) -> Card:
    """Make a model folder of a trained nnU-Net v2 model, and return its card. Nothing in `source` is run."""
    check_unused(output)
    with about(f"The nnU-Net model {source.resolve().name}"):
        folder = _model_folder(source)
        plans, description = (settings_in(folder / name) for name in (NNUNET_PLANS, DESCRIPTION))
        files = checkpoint_files(folder, choices.folds, BEST if choices.checkpoint == "best" else FINAL)
        checkpoints = {fold: read_checkpoint(path) for fold, path in files.items()}
        try:
            content = _card_content(plans, description, checkpoints, choices)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"its {NNUNET_PLANS} or {DESCRIPTION} lacks something ({error!r}). Copy them again from its training."
            ) from error
        content["about"]["name"] = output.resolve().name
        card = validated(Card, content, "what its plans describe")
        network = _with_weights(card, checkpoints)
    for notice in _notices(folder, checkpoints, choices):
        on_notice(notice)
    with new_folder(output) as draft:
        write_model(card, {None: network}, draft)
    return card


def _model_folder(source: Path) -> Path:
    """Find the folder of one trained configuration, given that or its data set's."""
    if (source / NNUNET_PLANS).is_file():
        return source
    found = [path.parent for path in visible(source.glob(f"*/{NNUNET_PLANS}"))]
    if len(found) != 1:
        raise InputError(f"it holds {len(found)} models. Give one: {', '.join(path.name for path in found)}.")
    return found[0]


def _card_content(
    plans: Mapping, description: Mapping, checkpoints: dict[str, Checkpoint], choices: NnUNetChoices
) -> dict:
    first, *others = checkpoints.values()
    if any(other[1:] != first[1:] for other in others):
        raise InputError("its folds were trained in different ways. Choose those that belong together with --folds.")
    configuration = nnunet_plans.configuration_of(plans, first.configuration)
    sequences, labels = _sequences(description, choices.sequences), nnunet_labels(description)
    network = nnunet_plans.network_settings(plans, configuration, len(sequences))
    if network["axes"] and choices.axes:
        raise InputError(f"nnU-Net turned its training scans to {network['axes']} itself. Leave --axes out.")
    is_2d = network["spacing_mm"][0] is None
    network |= {
        "name": "nnunet_v2",
        "folds": list(checkpoints),
        "axes": network["axes"] or choices.axes,
        "norm": "batch" if any(name.endswith("running_mean") for name in first.weights) else network["norm"],
        "mirror_axes": [axis + is_2d for axis in first.mirror_axes],
        "outputs": labels.values,
        "outputs_are_regions": labels.are_regions,
    }
    # A model that has learnt a region without the sequence that usually shows it gives that region all the same.
    regions = [one if one.needs in sequences else replace(one, needs=None) for one in labels.scheme.regions]
    scheme = replace(labels.scheme, regions=tuple(regions))
    strips = choices.skull == "strip" if choices.skull else nnunet_plans.was_trained_on_brains(plans, configuration)
    return {
        "about": {
            "description": f"An nnU-Net ({first.configuration}) that was trained on {plans['dataset_name']}.",
            "credit": _CITATION,
        },
        "sequences": sequences,
        "regions": scheme.region_keys,
        "label_scheme": if_custom(scheme),
        "recipe": [{"step": "align", "trust_shared_grid": True}, *[{"step": "strip", "only_heads": True}] * strips],
        "network": network,
        "prediction": {"mirror": choices.mirror},
    }


def _sequences(description: Mapping, stated: tuple[Sequence, ...]) -> tuple[Sequence, ...]:
    """Tell the sequence of each channel, from the user or else from the channels' names."""
    channels = description.get("channel_names") or description["modality"]
    names = [str(channels[str(number)]) for number in range(len(channels))]
    found = stated or tuple(filter(None, map(channel_sequence, names)))
    if len(found) != len(names) or len(set(found)) < len(found):
        raise InputError(
            f"its channels are called {', '.join(names)}{f', and you have named {listed(stated)}' * bool(stated)}. "
            "Say which sequence each one is, in that order and each once, after --sequences."
        )
    return found


def _with_weights(card: Card, checkpoints: dict[str, Checkpoint]) -> Network:
    """Build the folds' networks with their weights. No memory is taken for a network that the weights don't fit."""
    assert isinstance(card.network, NnUNetV2Spec)
    with torch.device("meta") as no_memory:
        network = build_network(card, no_memory)
    stages = zip(card.network.STAGES, checkpoints.values(), strict=True)
    weights = {f"folds.{stage}.{name}": tensor for stage, own in stages for name, tensor in own.weights.items()}
    weights = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise InputError(
            f"its weights don't fit the network in its {NNUNET_PLANS}, as when a trainer builds another. "
            "Predict with nnU-Net itself; 'evaluate' scores its folder of masks."
        ) from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError("its weights hold NaN or infinity. Leave that fold out with --folds, or train it again.")
    return network.eval()


def _notices(folder: Path, checkpoints: dict[str, Checkpoint], choices: NnUNetChoices) -> list[str]:
    """List the ways in which the imported model may differ from what its user expects."""
    notices, trainer = [], next(iter(checkpoints.values())).trainer
    if not re.fullmatch(_OWN_TRAINERS, trainer[:100]):
        notices.append(
            f"Its trainer, {trainer[:100]}, is not one that we know, and its code is not run. If that changes the "
            "network or its inputs, the masks will be wrong: compare one with nnU-Net's own."
        )
    if any(folder.glob("crossval_results*/postprocessing.pkl")) or (folder / "postprocessing.pkl").exists():
        notices.append("Its postprocessing.pkl is code, and is not applied. The masks are those of nnUNetv2_predict.")
    begun = {path.name[5:] for path in folder.glob("fold_[0-9]*")}
    if not choices.folds and (unfinished := sorted(begun - set(checkpoints))):
        notices.append(f"These folds have no such checkpoint, and are left out: {', '.join(unfinished)}.")
    return notices
