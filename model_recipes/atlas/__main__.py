"""Make the bundled atlas from the ICBM152 tissue maps that nilearn installs, and from our outlines."""

import itertools

import numpy as np
from nilearn import datasets  # type: ignore[import-untyped]
from scipy import ndimage
from skimage.measure import points_in_poly

from model_recipes.atlas.outlines import AROUND_VENTRICLES, LOBES
from SlicerPrepAblation.evaluation import atlas

# An enlarged ventricle may reach this far past the template's.
VENTRICLE_REACH_MM = 10
PARIETAL_FROM_MM = 6
TISSUE_LEVELS = 15


def main() -> None:
    """Write the atlas into the package."""
    images = datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template(), datasets.load_mni152_template()
    positions = np.indices(atlas.SHAPE) * atlas.SPACING_MM + np.reshape(atlas.ORIGIN_MM, (3, 1, 1, 1))
    grey, white, t1 = (image.get_fdata(dtype=np.float32) for image in images)
    grey, white, brain = (
        ndimage.map_coordinates(
            ndimage.gaussian_filter(np.float32(one), 0.6), positions - images[0].affine[:3, 3:, None, None], order=1
        )
        for one in (grey * (t1 > 0), white * (t1 > 0), t1 > 0)
    )
    tissues = np.stack([grey, white, brain - grey - white]).clip(0, 1)

    lobes = np.full(atlas.SHAPE, atlas.LOBES.index("parietal"), np.uint8)
    for name, outlines in LOBES.items():
        lobes[solid(outlines, positions)] = atlas.LOBES.index(name)
    # What lies outside the brain, or in a gap between outlines below the parietal lobe, joins the nearest part.
    is_stray = (brain < 0.5) | ((lobes == atlas.LOBES.index("parietal")) & (positions[2] < PARIETAL_FROM_MM))
    lobes = lobes[*ndimage.distance_transform_edt(is_stray, return_distances=False, return_indices=True)]

    def among(*names: str) -> np.ndarray:
        return np.isin(lobes, [atlas.LOBES.index(name) for name in names])

    def distance_mm(to: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(~to, atlas.SPACING_MM)

    to_ventricle = distance_mm(solid(AROUND_VENTRICLES, positions) & (tissues[2] > 0.35))
    is_outer = ~among("deep nuclei", "corpus callosum", "brainstem", "cerebellar")
    to_cortex = distance_mm(is_outer & (white < 0.4) & (to_ventricle > 5))
    to_cistern = distance_mm((tissues[2] > 0.5) & (to_ventricle > 5))
    is_ventricular = (to_ventricle <= VENTRICLE_REACH_MM) & (to_ventricle <= 2 * np.minimum(to_cortex, to_cistern))
    np.savez_compressed(
        atlas.FILE,
        tissues=(tissues * TISSUE_LEVELS).round().astype(np.uint8) * (255 // TISSUE_LEVELS),
        lobes=lobes,
        ventricular=is_ventricular & ~among("brainstem", "cerebellar"),
        cortical=is_outer & (to_cortex <= 6) & (to_cortex < to_ventricle),
    )


def solid(outlines: dict[int, str], positions: np.ndarray) -> np.ndarray:
    """Fill the space between the polygons of neighbouring slices, in both hemispheres, by their signed distances."""
    depths = {}
    for x, text in outlines.items():
        corners = [[float(mm) for mm in corner.split(",")] for corner in text.split()]
        inside = points_in_poly(positions[1:, 0].reshape(2, -1).T, corners).reshape(positions.shape[2:])
        depths[x] = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    result = np.zeros(positions.shape[1:], bool)
    for at, x in enumerate(np.abs(positions[0, :, 0, 0])):
        for near, far in itertools.pairwise(depths):
            if near <= x <= far:
                result[at] = (far - x) * depths[near] + (x - near) * depths[far] > 0
    return result


if __name__ == "__main__":
    main()
