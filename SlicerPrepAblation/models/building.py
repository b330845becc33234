"""Building the untrained torch network that a card describes."""

import importlib
from functools import partial
from types import ModuleType

import torch

from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.models import network_specs as specs
from SlicerPrepAblation.models.card import Card, Precision, outputs_of_regions
from SlicerPrepAblation.models.devices import usable_device
from SlicerPrepAblation.networks.cmmnet import CmmNet
from SlicerPrepAblation.networks.deepscan import DeepScan
from SlicerPrepAblation.networks.external import ExternalNetwork
from SlicerPrepAblation.networks.li import LiNet
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.networks.planned_unet import Folds, Layers, PlannedUNet
from SlicerPrepAblation.networks.slicewise import Slicewise
from SlicerPrepAblation.networks.zoomnet import ZoomNet


def choose_device(name: str) -> torch.device:
    """Return the torch device for a value of --device."""
    return torch.device(usable_device(name))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the type to compute in on a device.

    Mixed precision is the default on a GPU only: few processors are faster with it, and the rest are far slower.
    """
    if precision != "auto":
        return getattr(torch, precision)
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def build_network(card: Card, device: torch.device) -> Network:
    """Build a card's network on a device, with random weights."""
    network = _architecture(card).to(device)
    # Group normalisation, which bundles often have, loses precision on a whole scan in the faster layout.
    for layer in () if isinstance(network, ExternalNetwork) else network.modules():
        if isinstance(layer, torch.nn.Conv3d | torch.nn.ConvTranspose3d):
            layer.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network


def wrap_external(net: torch.nn.Module, spec: specs.ExternalSpec, card: Card) -> ExternalNetwork:
    """Wrap a network from elsewhere so that it takes our axes and gives the card's regions."""
    return ExternalNetwork(
        net,
        spec.our_axes,
        spec.flipped,
        spec.gives == "logits",
        outputs_of_regions(spec, card.scheme),
        len(spec.outputs),
    )


def trial_images(card: Card, channels: int) -> list[torch.Tensor]:
    """Return two random inputs: one to trace a network with, and one to check the trace with.

    They differ in size if the network takes any size.
    """
    size, multiple = card.network.windows
    shapes = [[multiple * n for n in counts] for counts in ((2, 2, 2), (3, 2, 4))] if multiple else [list(size)] * 2
    if isinstance(card.network, specs.NnUNetV2Spec):  # A whole patch would take minutes for five folds.
        shapes = [[side * n for side in card.network.side_multiples] for n in (2, 3)]
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(1, channels, *shape, generator=generator) for shape in shapes]


def _architecture(card: Card) -> Network:
    ends = (card.channels, len(card.regions))
    match spec := card.network:
        case specs.ZoomNetSpec():
            return ZoomNet(*ends, spec.widths)
        case specs.NnUNetSpec():
            return _monai().NnUNet(*ends, spec.widths, spec.norm, spec.deep_supervision)
        case specs.UnetrSpec():
            return _monai().Unetr(*ends, spec.patch, spec.width, spec.hidden, spec.heads)
        case specs.CmmNetSpec():
            return CmmNet(*ends, spec.widths, spec.dilations, spec.pyramid, spec.pyramid_width, spec.separable)
        case specs.DeepScanSpec():
            dilations = tuple(dilation for dilation in spec.dilations for _ in range(spec.units))
            planar = DeepScan(*ends, spec.stem, spec.width, spec.growth, dilations)
            return Slicewise(planar, spec.neighbours, spec.PLANES)
        case specs.LiSpec():
            return Slicewise(LiNet(*ends, spec.widths, spec.neighbours, spec.dropout), spec.neighbours, spec.PLANES)
        case specs.NnUNetV2Spec():
            sizes = (spec.widths, spec.kernels, spec.strides, spec.depths, spec.decoder_depths)
            layers, is_residual = Layers(spec.has_bias, spec.norm, spec.norm_eps, spec.slope), spec.encoder != "plain"
            fold = partial(PlannedUNet, card.channels, len(spec.outputs), *sizes, layers, is_residual=is_residual)
            return Folds({stage: fold() for stage in spec.STAGES})
        case specs.MonaiSpec():
            try:
                return wrap_external(_monai().bundle_network(spec.architecture, spec.arguments), spec, card)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"MONAI can't build this {spec.architecture} ({error}). Check its settings."
                ) from error
    raise InputError("A TorchScript network can only be run. Train the model that it was exported from instead.")


def _monai() -> ModuleType:
    """Import MONAI's networks, which takes seconds and which the bundled models do without."""
    require_research("This model's network", "monai")
    return importlib.import_module("SlicerPrepAblation.networks.monai_nets")
