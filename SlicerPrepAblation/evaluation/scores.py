"""Scores of how well a predicted mask matches a reference."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import connected_components, outline
from SlicerPrepAblation.evaluation.lesionwise import EMPTY_HD95_MM, distances_both_ways, lesionwise_scores

SURFACE_TOLERANCE_MM = 1.0
MIN_SHARED_FIELD = 0.5
_AVERAGED = ("dice", "hd95_mm", "surface_dice", "lesion_f1", "volume_error_ml", "lesionwise_dice", "lesionwise_hd95_mm")


class Outcome(StrEnum):
    """Which of the two masks have any voxels in a region."""

    BOTH_PRESENT = "both present"
    BOTH_EMPTY = "both empty"
    MISSED = "missed"
    FALSE_ALARM = "false alarm"


@dataclass(frozen=True)
class Scores:
    """One region's scores. The lesion-wise ones are `None` in a record that was stored without them."""

    dice: float
    hd95_mm: float
    surface_dice: float
    precision: float
    recall: float
    lesion_f1: float
    predicted_ml: float
    reference_ml: float
    volume_error_ml: float
    volume_difference_percent: float | None
    outcome: Outcome
    lesionwise_dice: float | None = None
    lesionwise_hd95_mm: float | None = None


def score_mask(predicted: Mask, reference: Mask, ignored: Collection[RegionKey] = ()) -> dict[RegionKey, Scores]:
    """Score the `paired_regions` of two masks, but for the `ignored` ones, on the reference's grid."""
    predicted, reference = _on_one_grid(predicted, reference)
    pairs = paired_regions(predicted, reference)
    return {region: score(*pair, reference.grid) for region, pair in pairs.items() if region not in ignored}


def paired_regions(predicted: Mask, reference: Mask) -> dict[RegionKey, tuple[np.ndarray, np.ndarray]]:
    """Both masks' voxels in each region that both of their schemes have. The masks must lie on one grid.

    If the reference lacks the prediction's main region, as a binary mask lacks WT, the two are compared as wholes.
    """
    found, true = predicted.regions(), reference.regions()
    if (main := predicted.scheme.region_keys[0]) not in true:
        found[main], true = predicted.binary().main_region(), {main: reference.binary().main_region()} | true
    return {region: (found[region], true[region]) for region in true if region in found}


def _on_one_grid(predicted: Mask, reference: Mask) -> tuple[Mask, Mask]:
    """Bring both masks to the reference's grid, widened so that a cropped reference hides no false positive."""
    grid = reference.grid
    if grid.matches(predicted.grid):
        return predicted, reference
    if reference.labels.any():
        positions = reference.positions_mm()
        if predicted.grid.contains(positions).mean() < MIN_SHARED_FIELD:
            raise InputError("the reference mask lies outside the scan. Check that it is this case's, in its space.")
    if predicted.labels.any():
        kji = grid.indices(predicted.positions_mm())[:, ::-1]
        reach = max(predicted.grid.spacing_mm) / min(grid.spacing_mm)
        low, high = np.minimum(kji.min(axis=0) - reach, 0), np.maximum(kji.max(axis=0) + reach + 1, grid.shape)
        grid = grid.cropped(tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True)))
    return predicted.on(grid), reference.on(grid)


def score(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Scores:
    """Score two boolean masks on one grid. As in BraTS, two empty masks score best, and one empty mask scores worst."""
    found, true = int(np.count_nonzero(predicted)), int(np.count_nonzero(reference))
    error = abs(found - true)
    percent = 100 * error / true if true else None if found else 0.0
    volumes = (found * grid.voxel_ml, true * grid.voxel_ml, error * grid.voxel_ml, percent)
    if not (found or true):
        return Scores(1.0, 0.0, 1.0, 1.0, 1.0, 1.0, *volumes, Outcome.BOTH_EMPTY, 1.0, 0.0)
    box = bounding_box(predicted | reference)
    predicted, reference = predicted[box], reference[box]
    lesionwise = lesionwise_scores(predicted, reference, grid)
    if not (found and true):
        outcome = Outcome.MISSED if true else Outcome.FALSE_ALARM
        return Scores(0.0, EMPTY_HD95_MM, 0.0, 0.0, 0.0, 0.0, *volumes, outcome, *lesionwise)

    shared = int(np.count_nonzero(predicted & reference))
    edges_mm = (np.argwhere(outline(mask)) * grid.spacing_mm[::-1] for mask in (predicted, reference))
    distances = distances_both_ways(*edges_mm)
    precision, recall = _share_of_lesions_hit(predicted, reference), _share_of_lesions_hit(reference, predicted)
    return Scores(
        2 * shared / (found + true),
        max(float(np.percentile(one_way, 95)) for one_way in distances),
        float(np.mean(np.concatenate(distances) <= SURFACE_TOLERANCE_MM + 1e-4)),
        shared / found,
        shared / true,
        2 * precision * recall / (precision + recall) if shared else 0.0,
        *volumes,
        Outcome.BOTH_PRESENT,
        *lesionwise,
    )


def _share_of_lesions_hit(mask: np.ndarray, by: np.ndarray) -> float:
    lesions, sizes = connected_components(mask)
    return len(np.unique(lesions[mask & by])) / (len(sizes) - 1)


def summarise(cases: list[dict[RegionKey, Scores]]) -> dict[RegionKey, dict[str, int | float]]:
    """Give for each region the number of cases, their mean scores, and how many of them had an empty mask."""
    summary: dict[RegionKey, dict[str, int | float]] = {}
    for region in dict.fromkeys(region for case in cases for region in case):
        scores = [case[region] for case in cases if region in case]
        row = summary[region] = {"n": len(scores)}
        for name in _AVERAGED:
            if None not in (values := [getattr(one, name) for one in scores]):
                row[name] = round(float(np.mean(values)), 4)
        row["median_dice"] = round(float(np.median([one.dice for one in scores])), 4)
        for outcome in (Outcome.MISSED, Outcome.FALSE_ALARM, Outcome.BOTH_EMPTY):
            row[outcome.name.lower()] = sum(one.outcome == outcome for one in scores)
    return summary
