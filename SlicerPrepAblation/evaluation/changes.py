"""Finding where lesions have changed between two visits. A difference of the masks counts only if the scans show it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import connected_components, dilated
from SlicerPrepAblation.evaluation.tracking import Shapes

# A lesion counts from 3 mm across, and this is the volume of such a ball.
MIN_CHANGE_ML = 0.014
# No smaller change of a volume is called one: if it is taken only where the scans have changed, and if it is the
# difference of two whole masks. See docs/clinician/follow.md.
REPEATABILITY_PERCENT, MASKS_REPEATABILITY_PERCENT = 3.0, 10.0
# Two whole masks whose difference is this many points from that where the scans differ are pointed out.
NOTABLE_GAP_PERCENT = 15
# The scans confirm that a lesion has changed if they differ where its masks do, in this share of a region's volume.
MIN_SHARE_CONFIRMED = 0.015
# Scans differ where their signal does by this share of normal tissue's, beyond their noise and what a shift would do.
MIN_DIFFERENCE, NOISE_FACTOR, SHIFT_MM = 0.1, 4.0, 0.7
# The masks' voxels within this distance of a change in the scans count in its volume.
AROUND_CHANGE_MM = 2.5


@dataclass
class Found:
    """A change that has been found, and not yet given a lesion's number.

    Attributes:
        voxels: Its [k, j, i] indices on the later mask's grid, as [n, 3].
        change_ml: What it adds to the volume of each region.
        volumes_ml: The region's volume in its lesion at both visits, if the change was found from that.
        is_whole: Whether its lesion is absent at one of the visits, if that is known.
        is_seen: Whether the scans show it. If not, it rests on a correction alone.
    """

    voxels: np.ndarray
    is_gain: bool
    region: RegionKey
    change_ml: dict[RegionKey, float] = field(default_factory=dict)
    volumes_ml: tuple[float, float] | None = None
    is_whole: bool | None = None
    is_seen: bool = True


def scans_differ(before: np.ndarray, after: np.ndarray, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Find the voxels in which two aligned scans differ. Normal tissue is at 1 in both, and unknown voxels are NaN."""
    steps_mm = np.array(spacing_mm[::-1])
    before, after = (ndimage.gaussian_filter(scan, 1 / steps_mm, truncate=2) for scan in (before, after))
    difference = np.abs(after - before)
    sample = difference[::2, ::3, ::3][before[::2, ::3, ::3] > 0.5]
    # A large lesion may fill most of the box, so the noise is judged from the quietest quarter of the voxels.
    noise = np.percentile(sample, 25) / 0.32 if (sample := sample[np.isfinite(sample)]).size else 0
    slope = np.sqrt(sum(along**2 for along in np.gradient((before + after) / 2, *steps_mm.tolist())))
    return difference > np.clip(NOISE_FACTOR * noise, MIN_DIFFERENCE, 2 * MIN_DIFFERENCE) + SHIFT_MM * slope


@dataclass(frozen=True)
class Points:
    """The positions of a mask's labelled voxels that both visits' scans show, and which of them each region holds."""

    positions_mm: np.ndarray
    regions: dict[RegionKey, np.ndarray]
    voxel_ml: float

    @classmethod
    def of(cls, mask: Mask, is_shown: np.ndarray) -> "Points":
        """Take those of the mask's `positions_mm` for which `is_shown` holds."""
        labels = mask.labels[mask.labels != 0][is_shown]
        return cls(mask.positions_mm()[is_shown], mask.scheme.to_regions(labels), mask.grid.voxel_ml)

    def volumes_ml(self, region: RegionKey, numbers: np.ndarray, count: int) -> np.ndarray:
        """Add a region's volume up by the number, from 0 to `count`, that each point has been given."""
        return np.bincount(numbers[self.regions[region]], minlength=count + 1) * self.voxel_ml


@dataclass(frozen=True)
class MaskPair:
    """Two visits' masks, in the later one's space.

    Attributes:
        earlier: The earlier mask, resampled onto the grid of `later`.
        points: Each mask's own voxels, from which volumes are taken.
        regions: The regions that can be assessed at both visits, the main one first.
        is_shown: The voxels of the grid that both visits' scans show.
    """

    earlier: Mask
    later: Mask
    points: tuple[Points, Points]
    regions: tuple[RegionKey, ...]
    is_shown: np.ndarray

    @property
    def grid(self) -> Grid:
        return self.later.grid

    @cached_property
    def insides(self) -> tuple[dict[RegionKey, np.ndarray], dict[RegionKey, np.ndarray]]:
        """The voxels of each region, at the earlier and at the later visit."""
        return self.earlier.regions(), self.later.regions()

    def difference(self, region: RegionKey, *, is_gain: bool) -> np.ndarray:
        """The voxels that a region has at the later visit alone, or at the earlier alone."""
        before, after = (inside[region] for inside in self.insides)
        return (after & ~before if is_gain else before & ~after) & self.is_shown

    def change_ml(self) -> dict[RegionKey, float]:
        """The plain difference of the masks' volumes, where both visits' scans show them."""
        before, after = ({key: own.regions[key].sum() * own.voxel_ml for key in self.regions} for own in self.points)
        return {key: float(after[key] - before[key]) for key in self.regions}

    def spots(self, changed: np.ndarray, *, is_gain: bool, least_ml: float = MIN_CHANGE_ML) -> list[Found]:
        """Make a change of the main region from each connected part of a mask that is large enough."""
        parts, sizes = connected_components(changed & self.is_shown)
        return [
            Found(np.argwhere(parts[box] == number) + [side.start for side in box], is_gain, self.regions[0])
            for number, box in enumerate(ndimage.find_objects(parts), 1)
            if sizes[number] * self.grid.voxel_ml >= least_ml
        ]

    def add_volumes(self, spots: list[Found]) -> None:
        """Note in each of the changes how much the masks differ in and around it."""
        shapes = Shapes({n: self.grid.positions_mm(spot.voxels[:, ::-1]) for n, spot in enumerate(spots, 1)})
        before, after = (
            own.volumes_ml(self.regions[0], shapes.nearest(own.positions_mm, AROUND_CHANGE_MM), len(spots))
            for own in self.points
        )
        for spot, change_ml in zip(spots, (after - before)[1:].tolist(), strict=True):
            # Where a mask has missed the lesion, its error must not count as a change the other way.
            spot.change_ml = {self.regions[0]: max(change_ml, 0) if spot.is_gain else min(change_ml, 0)}

    def changed_lesions(
        self, regions: list[RegionKey], differs: np.ndarray, edited: np.ndarray
    ) -> tuple[list[Found], dict[RegionKey, float]]:
        """Find, lesion by lesion, the regions whose volume has changed where the scans differ or a reader has edited.

        Returns those changes, and the change of each region's volume. In that, a lesion whose scans differ counts with
        the whole difference of its masks, and any other with none.
        """
        groups, sizes = connected_components(dilated((self.earlier.labels > 0) | (self.later.labels > 0)))
        last = np.subtract(self.grid.size, 1)
        numbers = [
            groups[*self.grid.indices(p.positions_mm).round().clip(0, last).astype(int).T[::-1]] for p in self.points
        ]
        before, after = (
            {key: own.volumes_ml(key, number, len(sizes) - 1) for key in self.regions}
            for own, number in zip(self.points, numbers, strict=True)
        )
        differences = {(key, gain): self.difference(key, is_gain=gain) for key in regions for gain in (False, True)}
        found, total_ml = [], dict.fromkeys(regions, 0.0)
        for number, box in enumerate(ndimage.find_objects(groups), 1):
            free, own, has_changed = groups[box] == number, [], False
            change_ml = {key: float(after[key][number] - before[key][number]) for key in regions}
            for key in regions:
                is_gain, volumes_ml = change_ml[key] > 0, (float(before[key][number]), float(after[key][number]))
                inside = differences[key, is_gain][box] & free
                least_voxels = max(MIN_CHANGE_ML, MIN_SHARE_CONFIRMED * volumes_ml[0]) / self.grid.voxel_ml
                is_seen, is_edited = (bool((inside & one[box]).sum() >= least_voxels) for one in (differs, edited))
                has_changed |= is_seen or is_edited
                least_ml = max(MIN_CHANGE_ML, MASKS_REPEATABILITY_PERCENT / 100 * volumes_ml[0])
                if (is_seen or is_edited) and abs(change_ml[key]) >= least_ml:
                    is_whole = number not in numbers[0 if is_gain else 1]
                    voxels = np.argwhere(inside) + [side.start for side in box]
                    own.append(Found(voxels, is_gain, key, {}, volumes_ml, is_whole, is_seen))
                    free &= ~inside
            for key in regions if has_changed else ():
                total_ml[key] += change_ml[key]
                if own:
                    next((one for one in own if one.region == key), own[0]).change_ml[key] = change_ml[key]
            found += own
        return found, total_ml
