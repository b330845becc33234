"""A recipe, a network, its training and its prediction, in the words of a methods section."""

from collections.abc import Iterable

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.models import network_specs as specs
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.preprocessing.recipe import AnyStep, Steps
from SlicerPrepAblation.reports.citations import Citation
from SlicerPrepAblation.training.settings import Augmentation, Optimisation

_LOSSES = {
    "dice_bce": "the sum of the Dice and cross-entropy losses",
    "dice": "the Dice loss",
    "squared_dice": "the Dice loss with a squared denominator",
    "focal": "the focal loss",
}
_OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "rmsprop": "RMSprop", "muon": f"Muon {Citation.JORDAN}"}
_REGISTRATIONS = {"rigid": "rigidly", "affine": "affinely", "deformable": "deformably"}
_FUSIONS = {
    "uncentred": "their projection on the first singular vector",
    "centred": "their projection on the first principal component",
    "fitted": "their projection on the training patients' first singular vector",
    "mean": "their mean",
}
_MIRRORS = {"none": "", "midline": "left-right mirroring", "all": "mirroring along each axis"}


def sequences_in_words(sequences: Iterable[Sequence]) -> str:
    """List sequences as a sentence does."""
    return in_words([sequence.name for sequence in sequences])


def recipe_in_words(recipe: Steps) -> str:
    """Say what a recipe does, as a clause."""
    return f"the scans were {_series(map(_step, recipe))}"


def recipe_beside(recipe: Steps, usual: Steps) -> str:
    """Say what a recipe does, more briefly if it is the `usual` one with one more step."""
    own, others = list(map(_step, recipe)), list(map(_step, usual))
    for position, step in enumerate(own):
        if own[:position] + own[position + 1 :] == others:
            return f"the scans were also {step}, " + (f"once {own[position - 1]}" if position else "before all else")
    return recipe_in_words(recipe)


def _step(step: AnyStep) -> str:
    match step.step:
        case "unpad":
            return "freed of zero-padding in k-space" + (f" by factors of {_by(step.factors)}" if step.factors else "")
        case "align":
            return "rigidly aligned to each other" + " unless they shared a grid" * step.trust_shared_grid
        case "atlas":
            atlas = f"the atlas “{step.file.name}”" if step.file else f"the ICBM152 atlas {Citation.FONOV}"
            return f"registered {_REGISTRATIONS[step.transform]} to {atlas}"
        case "resample":
            return f"resampled to {step.spacing_mm:g} mm isotropic voxels"
        case "resize":
            return f"resized to {_by(step.size)} voxels"
        case "coarsen":
            return f"averaged over blocks of {_by(step.block)} voxels"
        case "crop" if step.size:
            return f"cropped to {_by(step.size)} voxels around the {step.around}"
        case "crop":
            return "cropped to the brain"
        case "n4":
            return (
                f"corrected for the bias field with N4 {Citation.TUSTISON} at {_count(step.levels, 'level')} of up to "
                f"{_count(step.iterations, 'iteration')} on samples {step.spacing_mm:g} mm apart"
                + " within Otsu's mask"
                * (step.within == "otsu")
            )
        case "susan":
            return (
                f"denoised with SUSAN {Citation.SMITH} at a radius of {_count(step.radius, 'voxel')} with a sigma of "
                f"{step.sigma:g} and a brightness threshold of {step.threshold:g}"
            )
        case "strip":
            return "skull-stripped by SlicerPrepAblation's own network" + " and cropped to the brain" * step.crop
        case "histogram":
            return f"matched to a standard histogram by landmarks {Citation.NYUL}"
        case "fuse":
            return f"given a further channel that fuses {sequences_in_words(step.sequences)} by {_FUSIONS[step.method]}"
        case "zscore":
            scaled = "scaled by their median and ninth decile" if step.robust else "z-scored"
            return scaled + f" after clipping {step.clip_percent:g}% at each end" * bool(step.clip_percent)


def network_in_words(spec: specs.AnySpec) -> str:
    """Name an architecture with its size."""
    match spec:
        case specs.ZoomNetSpec():
            return f"ZoomNet, a coarse-to-fine 3D U-Net with {_channels(spec.widths)}"
        case specs.NnUNetSpec():
            parts = [_channels(spec.widths), f"{spec.norm} normalisation", "deep supervision" * spec.deep_supervision]
            return f"the 3D U-Net of nnU-Net {Citation.ISENSEE} with {_series(parts)}"
        case specs.UnetrSpec():
            return (
                f"UNETR {Citation.HATAMIZADEH} with {spec.width} channels at full resolution, a hidden size of "
                f"{spec.hidden} and {_count(spec.heads, 'attention head')}"
            )
        case specs.CmmNetSpec():
            pyramid = f"pyramid pooling to grids of {_all(spec.pyramid)} with {spec.pyramid_width} channels"
            parts = [_channels(spec.widths), f"dilations of {_all(spec.dilations)}", pyramid * bool(spec.pyramid)]
            return f"a 3D CMM-Net with {_series([*parts, 'depthwise-separable convolutions' * spec.separable])}"
        case specs.DeepScanSpec():
            return (
                f"DeepSCAN {Citation.MCKINLEY} on five slices in each of three planes, with {spec.stem} and then "
                f"{spec.width} channels, and {_count(spec.units, 'dense unit')} of {spec.growth} channels at "
                f"dilations of {_all(spec.dilations)}"
            )
        case specs.LiSpec():
            neighbours = f"{_count(spec.neighbours, 'neighbouring slice')} on either side" * bool(spec.neighbours)
            parts = [_channels(spec.widths), neighbours, f"a dropout of {spec.dropout:g}" * bool(spec.dropout)]
            return f"a 2D U-Net {Citation.LI} on axial slices with {_series(parts)}"
        case specs.MonaiSpec():
            return f"MONAI's {spec.architecture}"
        case specs.NnUNetV2Spec():
            return f"a trained nnU-Net {Citation.ISENSEE} of {_count(len(spec.folds), 'fold')}"
    return "a TorchScript network"


def budget_in_words(steps: int | None, epochs: int | None, spec: specs.AnySpec) -> str:
    """Say how long a training is."""
    each = "slice" if spec.PLANES else "case"
    return _count(steps, "step") if steps else f"{_count(epochs or 1, 'epoch')} of one patch for each {each}"


def training_in_words(settings: Optimisation, spec: specs.AnySpec) -> list[str]:
    """Give a clause each for the budget, the patches, the optimiser and the augmentation."""
    stopping = f", or until {_count(settings.patience or 0, 'check')} brought no lower loss on held-out patients"
    shape = spec.patch_shape[1:] if spec.PLANES else spec.patch_shape
    close_up = f" at half resolution with a close-up of {_by([spec.CLOSE_UP] * 3)}" * bool(spec.CLOSE_UP)
    rate = (
        "a constant learning rate of"
        if settings.schedule == "constant"
        else "a cosine schedule from a learning rate of"
    )
    return [
        f"training ran for {budget_in_words(settings.steps, settings.epochs, spec)}"
        + stopping * bool(settings.patience),
        f"a batch held {settings.batch} patches of {_by(shape)} voxels{close_up}, of which "
        f"{settings.lesion_share:.0%} were placed on a lesion",
        f"{_OPTIMISERS[settings.optimiser]} minimised {_LOSSES[settings.loss]}{_precision(settings.precision)}, "
        f"with {rate} {settings.learning_rate:g}"
        + f" and a weight decay of {settings.weight_decay:g}"
        * bool(settings.weight_decay),
        _augmentation(settings.augmentation),
    ]


def _augmentation(own: Augmentation) -> str:
    warps = _series(
        [
            f"rotation by up to {own.tilt_degrees:g}°" * bool(own.tilt_degrees),
            f"zooming by a log factor of up to {own.zoom:g}" * bool(own.zoom),
            f"stretching by a log factor with SD {own.stretch:g}" * bool(own.stretch),
            f"shearing by up to {own.shear:g}" * bool(own.shear),
        ]
    )
    shares = {
        f"{warps}{' in the axial plane' * own.axial_only}": own.warped_share * bool(warps),
        "faulty skull stripping": own.stripping_share,
        "another patient's lesion": own.grafted_share,
        "faded enhancement": own.faded_share,
        "a lesion of lowered contrast": own.flattened_share,
    }
    kinds = [
        _MIRRORS[own.mirror],
        f"intensity shifts with SD {own.shift:g}" * bool(own.shift),
        f"intensity scaling with SD {own.scale:g}" * bool(own.scale),
        "simulated scanner effects (thick slices, contrast, bias, noise and blank sequences)" * own.scanner,
        *(f"{kind} in {share:.0%} of patches" for kind, share in shares.items() if share),
    ]
    return f"augmentation consisted of {_series(kinds)}" if any(kinds) else "there was no augmentation"


def prediction_in_words(card: Card) -> str:
    """Say how a network's output becomes a mask, as a clause."""
    own = card.prediction
    if isinstance(card.network, specs.NnUNetV2Spec):
        mirroring = "with" if own.mirror and card.network.mirror_axes else "without"
        return f"it then resampled, normalised and predicted as its own plans prescribe, {mirroring} mirroring"
    has_windows = card.network.windows.multiple is None
    spared = f" if under {own.spared_from_ml:g} mL" * bool(own.spared_from_ml)
    parts = [
        f"predicted{_precision(own.precision)}" + f" in windows that overlapped by {own.overlap:.0%}" * has_windows,
        "averaged with their mirror images" * own.mirror,
        "turned into labels" if isinstance(card.network, specs.ExternalSpec) else "thresholded at 0.5",
    ]
    removed = [
        f"connected parts with a mean probability under {own.min_confidence:g} "
        f"({f'the main one only{spared}' if spared else 'but for the main one'})" * bool(own.min_confidence),
        f"doubtful innermost regions under {own.speck_ml:g} mL" * bool(own.speck_ml),
    ]
    return f"probabilities were {_series(parts)}" + f", and {_series(removed)} were removed" * any(removed)


def _precision(precision: str) -> str:
    return "" if precision == "auto" else f" in {precision}"


def _series(items: Iterable[str]) -> str:
    """List the items that are not empty. If one has an `and` of its own, a comma goes before the last."""
    *first, last = [item for item in items if item] or [""]
    has_comma = first and any(" and " in item for item in (*first, last))
    return f"{', '.join(first)}, and {last}" if has_comma else in_words([*first, last])


def _all(numbers: Iterable[int]) -> str:
    return in_words(list(map(str, numbers)))


def _channels(widths: tuple[int, ...]) -> str:
    return f"levels of {_all(widths)} channels"


def _by(sides: Iterable[float]) -> str:
    return " × ".join(f"{side:g}" for side in sides)  # noqa: RUF001


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
