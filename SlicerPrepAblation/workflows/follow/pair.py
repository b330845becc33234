"""Comparing a visit with the one before it, by their masks and their scans together."""

from functools import cached_property

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, in_order, listed
from SlicerPrepAblation.core.shapes import dilated, eroded
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.evaluation.changes import (
    NOTABLE_GAP_PERCENT,
    Found,
    MaskPair,
    Points,
    scans_differ,
)
from SlicerPrepAblation.inference.change import changed_voxels, lesion_change
from SlicerPrepAblation.preprocessing.visit_pair import VisitPair
from SlicerPrepAblation.workflows.follow.masks import Visit

# The network has seen no change that is larger than an MS lesion, so from this size on the masks are asked too.
LARGE_CHANGE_ML = 1.0
# The share of a spot's voxels in which the scans must differ.
MIN_SHARE_SEEN = 0.3
MIN_SHARED_BRAIN = 0.9
THICKER_RATIO = 1.5


class Pair:
    """An earlier and a later visit, and what has changed between them.

    Attributes:
        grid: The part of the later mask's grid that holds the brain and both masks. `box` is where it lies in that.
        masks: Both masks on that grid.
    """

    def __init__(self, earlier: Visit, later: Visit, scans: VisitPair) -> None:
        self.earlier, self.later, self.scans = earlier, later, scans
        moved = self._moved(earlier.mask).cropped(), later.mask.cropped()
        positions = [mask.positions_mm() for mask in moved]
        scans.lesions_mm = np.vstack(positions)
        self.box = later.mask.grid.box_holding(scans.halfway_grid(with_brain=True))
        self.grid = later.mask.grid.cropped(self.box)
        before, after = (Points.of(mask, scans.both_show(own)) for mask, own in zip(moved, positions, strict=True))
        volumes = earlier.result.volumes_ml, later.result.volumes_ml
        regions = tuple(key for key in volumes[1] if all(own.get(key) is not None for own in volumes))
        if not regions:
            raise InputError("no region can be assessed at both. Give visits that have the same sequences.")
        masks = self._on_grid(moved[0]), self._on_grid(later.mask)
        self.masks = MaskPair(*masks, (before, after), regions, scans.shown_on(self.grid))

    @property
    def uses_network(self) -> bool:
        """Whether the lesions are of the kind whose changes the network knows."""
        inputs = {*self.earlier.result.inputs, *self.later.result.inputs}
        is_like_ms = self.later.mask.scheme.includes(LESIONS) and Sequence.T1CE not in inputs
        return is_like_ms and Sequence.FLAIR in self.scans.sequences

    @property
    def is_corrected(self) -> bool:
        """Whether a reader has corrected the mask of either visit."""
        return bool(self.earlier.automatic or self.later.automatic)

    @property
    def found(self) -> list[Found]:
        """The changes: gains before losses, and the largest first."""
        return self._findings[0]

    def change_ml(self) -> dict[RegionKey, float]:
        """The change of each region's volume: where the scans have changed, or all of it if a reader has corrected."""
        return self.masks.change_ml() if self.is_corrected else self._findings[1]

    @cached_property
    def _findings(self) -> tuple[list[Found], dict[RegionKey, float]]:
        regions, found, change_ml = list(self.masks.regions), [], {}
        if self.uses_network:
            found, main = self._lesion_changes(), regions.pop(0)
            change_ml[main] = sum(one.change_ml[main] for one in found)
        if regions:
            # Of nested regions, the innermost gets the voxels that the main one leaves.
            regions.sort(key=lambda key: (key != self.masks.regions[0], np.count_nonzero(self.masks.insides[1][key])))
            edited = self._edited(self.earlier) | self._edited(self.later)
            more, more_ml = self.masks.changed_lesions(regions, self._differs, edited)
            found, change_ml = found + more, change_ml | more_ml
        return sorted(found, key=lambda one: (not one.is_gain, -len(one.voxels))), change_ml

    def warnings(self) -> list[str]:
        """List what makes this comparison less sure, the most important first."""
        before, after, scans = self.earlier.result, self.later.result, self.scans
        thin, thick = sorted(max(own.inputs[scans.sequences[0]].spacing_mm) for own in (before, after))
        doubts = {
            f"Their brains match less well than one person's usually do (edge agreement {scans.edge_agreement:.2f}). "
            "A mass can do that. Check the pictures, and that both are this patient's.": scans.is_doubtful,
            "They have the very same scan. Check that the right files were given.": any(
                before.fingerprints[sequence] == after.fingerprints[sequence] for sequence in scans.sequences
            ),
            "Only the part of the brain that both show is compared.": scans.shared_share < MIN_SHARED_BRAIN
            or bool(before.lower_bounds or after.lower_bounds),
            "Only one of them has been corrected, so part of the change in volume may be that correction.": bool(
                before.correction
            )
            != bool(after.correction),
            "Some changes rest on a correction alone: the scans don't differ there.": not all(
                one.is_seen for one in self.found
            ),
            f"Their sequences differ ({listed(in_order(before.inputs))}; then {listed(in_order(after.inputs))}), "
            "which alone can change a mask.": before.inputs.keys() != after.inputs.keys(),
            f"Their slices differ ({thin:.1f} and {thick:.1f} mm), so a small lesion may show at one visit only.": thick
            > THICKER_RATIO * thin,
        }
        return [text for text, holds in doubts.items() if holds] + self._gaps()

    def _gaps(self) -> list[str]:
        """Point out the regions whose masks differ much more, or less, than the scans confirm."""
        gaps, confirmed = [], self.change_ml()
        for key, plain_ml in self.masks.change_ml().items():
            if (before_ml := self.earlier.result.volumes_ml[key]) and (
                abs(plain_ml - confirmed[key]) > max(NOTABLE_GAP_PERCENT / 100 * before_ml, LARGE_CHANGE_ML / 2)
            ):
                gaps.append(
                    f"The masks of '{self.later.mask.scheme.region_names[key]}' differ by {plain_ml / before_ml:+.0%}, "
                    f"but by {confirmed[key] / before_ml:+.0%} where the scans differ. Check both masks."
                )
        return gaps

    def _lesion_changes(self) -> list[Found]:
        """Find changes of MS lesions with the network, and let the readers' corrections overrule it."""
        halfway = self.scans.halfway_grid(with_brain=True)
        before, after = self.scans.matched(Sequence.FLAIR, halfway)
        brain = self.scans.brain_on(halfway) & np.isfinite(before + after)
        change = self.grid.sample(halfway.image(lesion_change(np.where(brain, before, 0), np.where(brain, after, 0))))
        found, main = [], self.masks.regions[0]
        for is_gain, visit, own in ((True, self.later, 1), (False, self.earlier, 0)):
            inside = self.masks.insides[own][main]
            changed = changed_voxels(change if is_gain else -change, inside)
            difference = self.masks.difference(main, is_gain=is_gain)
            for spot in self.masks.spots(dilated(eroded(difference)), is_gain=is_gain, least_ml=LARGE_CHANGE_ML):
                if changed[*spot.voxels.T].mean() < MIN_SHARE_SEEN <= self._differs[*spot.voxels.T].mean():
                    changed[*spot.voxels.T] = True
            spots, edited = self.masks.spots(changed, is_gain=is_gain), self._edited(visit)
            found += [spot for spot in spots if inside[*spot.voxels.T].any() or not edited[*spot.voxels.T].any()]
            if (drawn := edited & difference).any():
                for spot in self.masks.spots(drawn & ~dilated(self.masks.insides[1 - own][main]), is_gain=is_gain):
                    if not changed[*spot.voxels.T].any():
                        spot.is_seen = bool(self._differs[*spot.voxels.T].mean() >= MIN_SHARE_SEEN)
                        found.append(spot)
        self.masks.add_volumes(found)
        return found

    @cached_property
    def _differs(self) -> np.ndarray:
        """The voxels of `grid`, in and around the masks, in which any sequence of the two visits differs."""
        if not len(self.scans.lesions_mm):
            return np.zeros(self.grid.shape, bool)
        halfway = self.scans.halfway_grid(with_brain=False)
        by_sequence = map_in_threads(
            lambda sequence: scans_differ(*self.scans.matched(sequence, halfway), halfway.spacing_mm),
            self.scans.sequences,
        )
        return self.grid.sample(halfway.image(np.any(list(by_sequence.values()), axis=0)), nearest=True) > 0

    def _edited(self, visit: Visit) -> np.ndarray:
        """The voxels of `grid` in which a visit's correction differs from its automatic mask."""
        if visit.automatic is None:
            return np.zeros(self.grid.shape, bool)
        automatic = visit.automatic.on(visit.mask.grid)
        edits = Mask((automatic.labels != visit.mask.labels).view(np.uint8), visit.mask.grid, LESIONS)
        return self._on_grid(self._moved(edits) if visit is self.earlier else edits).labels > 0

    def _moved(self, mask: Mask) -> Mask:
        return Mask(mask.labels, self.scans.moved(mask.grid), mask.scheme)

    def _on_grid(self, mask: Mask) -> Mask:
        return Mask(self.grid.sample(mask.image(), nearest=True), self.grid, mask.scheme)

    def positions_mm(self, found: Found) -> np.ndarray:
        """The LPS positions of a change's voxels."""
        return self.grid.positions_mm(found.voxels[:, ::-1])

    def shape_of(self, found: Found) -> tuple[np.ndarray, Grid]:
        """A change as a mask, on a grid that holds it with a margin of one voxel."""
        low, high = found.voxels.min(axis=0) - 1, found.voxels.max(axis=0) + 2
        inside = np.zeros(high - low, bool)
        inside[*(found.voxels - low).T] = True
        return inside, self.grid.cropped(tuple(map(slice, low, high)))
