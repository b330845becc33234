"""Augmentations that alter the lesion itself: they move it to another brain, or lower its contrast or enhancement."""

import numpy as np

from SlicerPrepAblation.training.patches import Patch

FAINT_SHARE = (0.35, 0.9)
NON_ENHANCING_SHARE = 0.3
# Where nothing enhances, a T1CE's z-scores are about this multiple of the T1's.
UNENHANCED_GAIN = 0.8
LOST_CONTRAST_SHARE = (0.2, 0.7)
FIELD_WIDTH_VOXELS = (18, 35)


def graft(patch: Patch, donor: Patch) -> None:
    """Put the donor's lesion into the patch's brain, in every sequence that both have."""
    for view, given in zip(patch.views, donor.views, strict=True):
        share = given.lesion * (view.images != 0).any(dim=0)
        shared = view.images.flatten(1).any(dim=1) & given.images.flatten(1).any(dim=1)
        view.images = view.images.lerp(given.images, share) * shared[:, None, None, None]
        view.regions = view.regions * (1 - share) + given.regions.where(share > 0, 0)


def fade_enhancement(patch: Patch, t1: int, t1ce: int, tumour: int, enhancing: int, rng: np.random.Generator) -> None:
    """Weaken the enhancement of a glioma. What loses all of it stays core.

    `t1` and `t1ce` are positions among the images, and `tumour` and `enhancing` those of WT and ET among the regions.
    """
    is_partly_drawn = any(view.regions[tumour].isnan().any() for view in patch.views)
    if is_partly_drawn or not all(patch.views[0].images[channel].any() for channel in (t1, t1ce)):
        return
    kept = 0 if rng.random() < NON_ENHANCING_SHARE else rng.uniform(*FAINT_SHARE)
    for view in patch.views:
        enhancement = (view.images[t1ce] - UNENHANCED_GAIN * view.images[t1]).clamp(min=0)
        view.images[t1ce] -= (1 - kept) * enhancement * view.grown(view.regions[tumour], 2)
        view.regions[enhancing] *= bool(kept)


def flatten(patch: Patch, rng: np.random.Generator) -> None:
    """Take a smooth bump out of every sequence at the lesion, as N4 does when it mistakes a large one for bias."""
    wide = patch.views[0]
    if not (total := wide.lesion.sum()):
        return
    weights = wide.lesion / total
    contrast = (wide.images * weights).sum((1, 2, 3), keepdim=True) * rng.uniform(*LOST_CONTRAST_SHARE)
    centre = [weights.movedim(axis, 0).sum((1, 2)) @ positions for axis, positions in enumerate(wide.axes)]
    width = rng.uniform(*FIELD_WIDTH_VOXELS)
    for view in patch.views:
        k, j, i = ((-(((axis - at) / width) ** 2) / 2).exp() for axis, at in zip(view.axes, centre, strict=True))
        view.images = view.images - contrast * (k[:, None, None] * j[:, None] * i) * (view.images != 0)
