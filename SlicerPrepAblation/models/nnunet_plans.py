"""Translating an nnU-Net v2 model's `plans.json` into the settings of its network.

The classes and functions that the plans name are looked up in tables here. None of them is ever imported.
"""

import math
from collections.abc import Mapping
from typing import Any, NoReturn

from SlicerPrepAblation.core.errors import InputError

_ENCODERS = {"PlainConvUNet": "plain", "ResidualEncoderUNet": "residual"}
_NORMS = {"InstanceNorm2d": "instance", "InstanceNorm3d": "instance", "BatchNorm2d": "batch", "BatchNorm3d": "batch"}
_NORMALISATIONS = {
    "ZScoreNormalization": "zscore",
    "CTNormalization": "fixed",
    "RescaleTo01Normalization": "range",
    "NoNormalization": "none",
}
# The axis order in which each of nnU-Net's readers gives an image; None for the file's own.
_READERS = {"SimpleITKIO": None, "NibabelIO": None, "SimpleITKIOWithReorient": "RAS", "NibabelIOWithReorient": "RAS"}
# These affect training alone.
_IGNORED_ARGUMENTS = ("n_stages", "conv_op", "dropout_op", "dropout_op_kwargs", "deep_supervision")
# The box around a brain holds about 3.3 litres, and that around a head 4.5 or more.
_BRAIN_BOX_LITRES = (2, 4.1)


def configuration_of(plans: Mapping, name: str) -> dict[str, Any]:
    """Return a configuration such as `3d_fullres`, with whatever it inherits from others."""
    chain = [name]
    while (parent := plans["configurations"][chain[-1]].get("inherits_from")) and parent not in chain:
        chain.append(parent)
    return {key: value for link in reversed(chain) for key, value in plans["configurations"][link].items()}


def network_settings(plans: Mapping, configuration: Mapping, channels: int) -> dict[str, Any]:
    """Return what the plans decide of an `NnUNetV2Spec`, and refuse whatever of them we can't reproduce."""
    if configuration.get("previous_stage"):
        _refuse("it is the second stage of a cascade", "Import its 3d_fullres or 3d_lowres model instead.")
    _known("preprocessor", configuration.get("preprocessor_name", "DefaultPreprocessor"), {"DefaultPreprocessor": 0})
    _known("label manager", plans.get("label_manager", "LabelManager"), {"LabelManager": 0})
    is_2d = len(configuration["patch_size"]) == 2
    return _architecture(configuration, is_2d=is_2d) | {
        "patch": [1] * is_2d + configuration["patch_size"],
        "spacing_mm": [None] * is_2d + configuration["spacing"],
        "usual_spacing_mm": plans["original_median_spacing_after_transp"],
        "axes": _known("image reader", plans["image_reader_writer"], _READERS),
        "transpose": plans["transpose_forward"],
        "normalisation": [_normalisation(plans, configuration, channel) for channel in range(channels)],
        "image_resampling": _resampling(configuration, "resampling_fn_data"),
        "logit_resampling": _resampling(configuration, "resampling_fn_probabilities"),
    }


def was_trained_on_brains(plans: Mapping, configuration: Mapping) -> bool:
    """Whether the training scans seem to have been skull-stripped: blank margins around a box of a brain's size."""
    sides = (plans["original_median_shape_after_transp"], plans["original_median_spacing_after_transp"])
    litres = math.prod(count * mm for count, mm in zip(*sides, strict=True)) / 1e6
    return any(configuration["use_mask_for_norm"]) and _BRAIN_BOX_LITRES[0] < litres < _BRAIN_BOX_LITRES[1]


def _architecture(configuration: Mapping, *, is_2d: bool) -> dict[str, Any]:
    described = configuration.get("architecture") or _early_architecture(configuration)
    encoder, given = _known("network", described["network_class_name"], _ENCODERS), dict(described["arch_kwargs"])
    norm, activation = given.pop("norm_op_kwargs") or {}, given.pop("nonlin_kwargs") or {}
    levels = len(given["features_per_stage"])

    def per_level(name: str, count: int = levels) -> list:
        return value if isinstance(value := given.pop(name), list) else [value] * count

    def triples(name: str) -> list[list[int]]:
        return [[1] * is_2d + (one if isinstance(one, list) else [one] * (3 - is_2d)) for one in per_level(name)]

    slopes = {"LeakyReLU": activation.get("negative_slope", 0.01), "ReLU": 0}
    settings = {
        "encoder": encoder,
        "widths": given.pop("features_per_stage"),
        "kernels": triples("kernel_sizes"),
        "strides": triples("strides"),
        "depths": per_level("n_conv_per_stage" if encoder == "plain" else "n_blocks_per_stage"),
        "decoder_depths": per_level("n_conv_per_stage_decoder", levels - 1),
        "has_bias": given.pop("conv_bias", False),
        "norm": _known("normalisation layer", given.pop("norm_op"), _NORMS),
        "norm_eps": norm.get("eps", 1e-5),
        "slope": _known("activation", given.pop("nonlin"), slopes),
    }
    if unknown := [name for name, value in given.items() if value and name not in _IGNORED_ARGUMENTS]:
        _refuse(f"its network has the setting '{unknown[0][:60]}', which we don't know")
    return settings


def _early_architecture(configuration: Mapping) -> dict[str, Any]:
    """Spell out the network of plans that have no `architecture`, as nnU-Net's first releases of v2 wrote them."""
    depths, name = configuration["n_conv_per_stage_encoder"], configuration["UNet_class_name"]
    first, most = configuration["UNet_base_num_features"], configuration["unet_max_num_features"]
    arguments = {
        "features_per_stage": [min(first * 2**level, most) for level in range(len(depths))],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "strides": configuration["pool_op_kernel_sizes"],
        "n_conv_per_stage" if name == "PlainConvUNet" else "n_blocks_per_stage": depths,
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
        "conv_bias": True,
        "norm_op": "InstanceNorm3d",
        "norm_op_kwargs": {},
        "nonlin": "LeakyReLU",
        "nonlin_kwargs": {},
    }
    return {"network_class_name": name, "arch_kwargs": arguments}


def _normalisation(plans: Mapping, configuration: Mapping, channel: int) -> dict[str, Any]:
    method = _known("normalisation scheme", configuration["normalization_schemes"][channel], _NORMALISATIONS)
    if method != "fixed":
        return {"method": method, "in_mask": method == "zscore" and configuration["use_mask_for_norm"][channel]}
    seen = plans["foreground_intensity_properties_per_channel"][str(channel)]
    limits = [seen["percentile_00_5"], seen["percentile_99_5"]]
    return {"method": method, "limits": limits, "mean": seen["mean"], "sd": seen["std"]}


def _resampling(configuration: Mapping, function: str) -> dict[str, Any]:
    _known("resampling function", configuration[function], {"resample_data_or_seg_to_shape": 0})
    given = configuration[f"{function}_kwargs"]
    if given.get("is_seg"):
        _refuse("it resamples intensities as if they were labels")
    return {
        "order": given.get("order", 3),
        "order_z": given.get("order_z", 0),
        "separate_z": given.get("force_separate_z", False),
        "anisotropy": given.get("separate_z_anisotropy_threshold", 3),
    }


def _known(what: str, name: str | None, table: Mapping[str, Any]) -> Any:  # noqa: ANN401 (whatever the table holds)
    """Look up the class or function that the plans name. One from another package is refused, whatever its name."""
    package, _, last = str(name).rpartition(".")
    if last not in table or package.partition(".")[0] not in ("", "torch", "dynamic_network_architectures"):
        _refuse(f"its {what} is '{str(name)[:120]}', and we support only {', '.join(table)}")
    return table[last]


def _refuse(cause: str, step: str = "Predict with nnU-Net itself; 'evaluate' scores its folder of masks.") -> NoReturn:
    raise InputError(f"{cause}. {step}")
