"""Dice against a script's clicks: with the click network, a brush, and Slicer's Grow from seeds.

python -m benchmarks.clicks COHORT FOLDER [--model MODEL] [--all] [--lesions] [--plot FILE.svg]

Each click is at the deepest voxel of the largest error that the network's mask has then. The brush and Grow from seeds
get those same clicks. Only the cohort's validation cases are used, unless --all is given.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from tabulate import tabulate

from SlicerPrepAblation.core.clicks import BACKGROUND, Click
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.shapes import connected_components, deepest_voxel, dice, eroded
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.results.files import aligned_scans, read_result, stored_mask
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.workflows.clicks import corrector_for
from SlicerPrepAblation.workflows.segment import segment

COUNTS = (0, 1, 2, 3, 5, 7, 10)
BRUSH_MM, SEED_MM, MISS_MM, MARGIN = 5, 2, 3, 12
LESIONS_PER_CASE, MIN_LESION_ML = 12, 0.01


def click_at(voxel, truth):
    x, y, z = truth.grid.positions_mm(voxel[::-1]).tolist()
    keys = {one.value: one.key for one in truth.scheme.segments}
    return Click(-x, -y, z, keys.get(truth.labels[voxel], BACKGROUND))


def next_click(mask, truth):
    """In the middle of the largest connected part that should have one and the same other label."""
    box, best = bounding_box(mask.labels | truth.labels, 1), (0, None)
    found, wanted = mask.labels[box], truth.labels[box]
    for value in np.unique(wanted[found != wanted]):
        parts, sizes = connected_components((found != wanted) & (wanted == value))
        best = max(best, (sizes.max(), parts == sizes.argmax()), key=lambda pair: pair[0])
    if best[1] is None:
        return None
    voxel = deepest_voxel(best[1], mask.grid.spacing_mm)
    return click_at(tuple(at + side.start for at, side in zip(voxel, box, strict=True)), truth)


def missed(click, rng):
    """The click, moved to anywhere within 3 mm."""
    direction = rng.normal(size=3)
    r, a, s = np.add(
        (click.r, click.a, click.s), direction / np.linalg.norm(direction) * MISS_MM * rng.random() ** (1 / 3)
    )
    return replace(click, r=r, a=a, s=s)


def mean_dice(mask, truth):
    box = bounding_box(mask.labels | truth.labels)
    found, wanted = (one.scheme.to_regions(one.labels[box]).values() for one in (mask, truth))
    return float(np.mean([dice(*pair, if_empty=1) for pair in zip(found, wanted, strict=True)]))


def clicked(corrector, mask, truth, rng=None, count=COUNTS[-1]):
    """The mask before and after each click, the clicks, and the processor time of each."""
    masks, clicks, seconds = [mask], [], []
    for _ in range(count):
        if click := next_click(mask, truth):
            clicks.append(missed(click, rng) if rng else click)
            started = time.process_time()
            mask = corrector.after_all(mask, clicks, len(clicks) - 1)
            seconds.append(time.process_time() - started)
        masks.append(mask)
    return masks, clicks, seconds


def ball(click, grid, radius_mm):
    k, j, i = (
        np.square((np.arange(side) - at) * mm).astype(np.float32)
        for side, at, mm in zip(grid.shape, click.voxel(grid), grid.spacing_mm[::-1], strict=True)
    )
    return k[:, None, None] + j[:, None] + i <= radius_mm**2


def brushed(mask, clicks):
    labels = mask.labels.copy()
    for click in clicks:
        labels[ball(click, mask.grid, BRUSH_MM)] = click.value(mask.scheme)
    return replace(mask, labels=labels)


def grown(mask, clicks, scan, box):
    """GrowCut in a box. The seeds are each label's inside and the clicks, which free the voxels around them."""
    import slicer  # noqa: PLC0415
    import vtk  # noqa: PLC0415
    from vtk.util import numpy_support  # noqa: PLC0415

    def image_of(voxels):
        image = vtk.vtkImageData()
        image.SetDimensions(voxels.shape[::-1])
        image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel(), deep=True))
        return image

    grid, labels = mask.grid.cropped(box), mask.labels[box]
    seeds = np.zeros(labels.shape, np.int16)
    for value in np.unique(labels):
        seeds[eroded(labels == value) & (value > 0 or ~ndimage.binary_dilation(labels, iterations=2))] = value + 1
    for click in clicks:
        seeds[ball(click, grid, 2 * BRUSH_MM) & (seeds != click.value(mask.scheme) + 1)] = 0
    for click in clicks:
        seeds[ball(click, grid, SEED_MM)] = click.value(mask.scheme) + 1
    growing = slicer.vtkImageGrowCutSegment()
    growing.SetIntensityVolume(image_of(grid.sample(scan).astype(np.float32)))
    growing.SetSeedLabelVolume(image_of(seeds))
    growing.Update()
    result = mask.labels.copy()
    result[box] = (
        (numpy_support.vtk_to_numpy(growing.GetOutput().GetPointData().GetScalars()) - 1).clip(0).reshape(seeds.shape)
    )
    return replace(mask, labels=result)


def one_click_lesions(corrector, mask, truth, rng):
    """For some true lesions: the Dice of what one click adds where the mask lacks it, and what one removes."""
    parts, sizes = connected_components(truth.labels > 0)
    found = connected_components(mask.labels > 0)[0]
    rows = []
    for part in rng.permutation(np.flatnonzero(sizes * truth.grid.voxel_ml >= MIN_LESION_ML))[:LESIONS_PER_CASE]:
        lesion = parts == part
        click = click_at(deepest_voxel(lesion, truth.grid.spacing_mm), truth)
        without = replace(mask, labels=mask.labels * ~np.isin(found, found[lesion]))
        with_it = corrector.after_all(without, [click])
        added = with_it.labels > without.labels
        left = corrector.after_all(with_it, [replace(click, segment=BACKGROUND)]).labels[added].mean()
        rows.append([sizes[part] * truth.grid.voxel_ml, mask.labels[lesion].any(), dice(added, lesion), 1 - left])
    return rows


def plot(curves, path):
    from matplotlib.figure import Figure  # noqa: PLC0415

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, rows), marker in zip(curves.items(), "os^v", strict=True):
        axes.plot(COUNTS, np.mean(rows, axis=0), marker=marker, label=name)
    axes.set(xlabel="Scripted clicks", ylabel="Mean Dice over regions", xticks=COUNTS)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path)


def main(cohort, folder, model, all_cases, lesions, figure):
    cases = find_cases(cohort) if all_cases else split_cases(find_cases(cohort))[1]
    curves = {name: [] for name in ("Click network", "Clicks up to 3 mm off", "Brush", "Grow from seeds")}
    seconds, added, from_empty, rng = [], [], [], np.random.default_rng(0)
    for case, outcome in zip(
        cases, segment(cases, folder, model=model, save_aligned=True, mask_only=True), strict=True
    ):
        result = read_result(outcome.folder)
        mask, corrector = stored_mask(outcome.folder, result), corrector_for(outcome.folder, result, model)
        truth = read_reference(case).on(mask.grid)
        masks, clicks, taken = clicked(corrector, mask, truth)
        careless = clicked(corrector, mask, truth, rng)[0]
        scans, box = dict(aligned_scans(outcome.folder, result)), bounding_box(mask.labels | truth.labels, MARGIN)
        scan = scans.get("flair") if lesions else scans[result.mask_grid]
        series = (
            (masks[count] for count in COUNTS),
            (careless[count] for count in COUNTS),
            (brushed(mask, clicks[:count]) for count in COUNTS),
            (grown(mask, clicks[:count], scan, box) if count else mask for count in COUNTS),
        )
        for rows, own in zip(curves.values(), series, strict=True):
            rows.append([mean_dice(one, truth) for one in own])
        seconds += taken
        if lesions:
            added += one_click_lesions(corrector, mask, truth, rng)
        else:
            empty = replace(mask, labels=np.zeros_like(mask.labels))
            from_empty.append(
                [mean_dice(clicked_on, truth) for clicked_on in clicked(corrector, empty, truth, count=5)[0]]
            )
        print(case.name, np.round(curves["Click network"][-1], 3), flush=True)

    (folder / "curves.json").write_text(json.dumps({"curves": curves, "lesions": np.array(added).tolist()}))
    means = {name: np.mean(rows, axis=0) for name, rows in curves.items()}
    print(tabulate([[name, *row] for name, row in means.items()], ["Dice", *COUNTS], floatfmt=".3f"))
    removed = [[name, *(100 * (row - row[0]) / (1 - row[0]))] for name, row in means.items()]
    print(tabulate(removed, ["Error removed, %", *COUNTS], floatfmt=".0f"))
    own = np.array(curves["Click network"])
    print(
        "Cases worse by more than 0.01:", dict(zip(COUNTS, (own < own[:, :1] - 0.01).sum(axis=0).tolist(), strict=True))
    )
    print(f"Processor time of a click: median {np.median(seconds):.3f} s, longest {max(seconds):.3f} s")
    if from_empty:
        print("From an empty mask, after 0 to 5 clicks:", np.mean(from_empty, axis=0).round(3))
    if added:
        _, was_found, dices, gone = np.array(added).T
        print(f"{len(added)} lesions added with one click: median Dice {np.median(dices):.2f}", end="; ")
        print(f"the {np.sum(was_found == 0)} that the model missed: {np.median(dices[was_found == 0]):.2f}")
        print(f"Wholly removed again by one click: {np.mean(gone == 1):.0%}")
    if figure:
        plot(curves, figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="glioma")
    parser.add_argument("--all", dest="all_cases", action="store_true")
    parser.add_argument("--lesions", action="store_true", help="also add and remove single lesions")
    parser.add_argument("--plot", dest="figure", type=Path)
    main(**vars(parser.parse_args()))
