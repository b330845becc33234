"""The place of lesions, on cases whose answer is known, and on tilted, mirrored and thick-slice copies of them.

`python -m benchmarks.place [COHORT...]` takes the MS cases in MNI space, and then the tumours of the cohorts, which
are the 78 glioma patients at 2 mm unless others are named. Each case has its experts' mask.
"""

import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.real_data import DATA
from tabulate import tabulate

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.atlas import AtlasFit
from SlicerPrepAblation.evaluation.measurements import numbered_lesions
from SlicerPrepAblation.evaluation.place import Anatomy
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.strip import Strip
from SlicerPrepAblation.results.measured import fitted_anatomy
from SlicerPrepAblation.results.previews import make_previews, shown_sequences

OPPOSITE = {"left": "right", "right": "left"}
MIRROR = np.diag([-1.0, 1, 1])
IN_MNI = AtlasFit(matrix=np.diag([-1, -1, 1, 1])[:3].tolist(), agreement=1, misfit=0)
# A tumour's side is known if its centre lies this far from that of the brain.
CLEAR_MM = 12


def turn(*degrees):
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def moved(image, linear):
    """The image with a header that turns or mirrors its content."""
    grid, affine = Grid.of(image), np.eye(4)
    affine[:3, :3] = linear
    return Grid.from_affine(grid.size, affine @ grid.ijk_to_lps).image(sitk.GetArrayViewFromImage(image))


def stripped(case):
    state = CaseState(case.read(shown_sequences(case.scans)))
    Strip().apply(state)
    return make_previews(state), state.brain


def copy_of(previews, brain, numbered, linear=None, slice_voxels=1):
    """The anatomy of a copy of a case, and its numbered lesions. Thick slices keep only the FLAIR."""
    if slice_voxels > 1:
        previews = {Sequence.FLAIR: sitk.BinShrink(previews[Sequence.FLAIR], (1, 1, slice_voxels))}
        thick = Grid.of(previews[Sequence.FLAIR])
        numbered = thick.image(thick.sample(numbered, nearest=True))
    if linear is not None:
        previews = {sequence: moved(image, linear) for sequence, image in previews.items()}
        brain, numbered = moved(brain, linear), moved(numbered, linear)
    mask = Mask(np.uint8(sitk.GetArrayViewFromImage(numbered) > 0), Grid.of(numbered), LESIONS)
    return fitted_anatomy(previews, brain, mask), numbered


def places(anatomy, numbered, *, with_zone=False):
    voxels, grid = sitk.GetArrayFromImage(numbered), Grid.of(numbered)
    return {
        number: anatomy and anatomy.place_of(voxels[box] == number, grid.cropped(box), with_zone=with_zone)
        for number, box in enumerate(ndimage.find_objects(voxels), 1)
        if box
    }


def tally(counts, found, known, *, is_mirrored=False):
    for number, place in found.items():
        if (true := known[number]) is None:
            continue
        counts["lesions"] += 1
        if place:
            side = OPPOSITE.get(place.side, place.side) if is_mirrored else place.side
            counts.update({"same side": side == true.side, "other side": side == OPPOSITE.get(true.side)})
            counts.update({"same main lobe": place.lobes[0] == true.lobes[0]})
            counts.update({"same zone": place.zone == true.zone} if true.zone else {})
        counts["no place"] += place is None


def numbered_image(mask):
    return (mask := mask.cropped()).grid.image(numbered_lesions(mask))


def ms_table():
    counts = defaultdict(Counter)
    for case in find_cases(DATA / "ms" / "cohort.csv"):
        if Sequence.T1 not in case.scans:
            continue
        own = (*stripped(case), numbered_image(mask := read_reference(case)))
        anatomy, numbered = copy_of(*own)
        by_header, upright = Anatomy(IN_MNI, list, mask), places(anatomy, numbered, with_zone=True)
        tally(counts["against MNI coordinates"], upright, places(by_header, numbered))
        for name, changes in {
            "tilted by 25, 12 and 20 degrees": (turn(25, 12, 20),),
            "mirrored and tilted": (MIRROR @ turn(-20, -10, 15),),
            "FLAIR alone, 3 mm slices": (None, 3),
            "FLAIR alone, 6 mm slices, tilted": (turn(15, 5, -10), 6),
        }.items():
            found = places(*copy_of(*own, *changes), with_zone=True)
            tally(counts[name], found, upright, is_mirrored="mirrored" in name)
        if case.name == "ljubljana_patient07":
            anatomy, _ = copy_of(*own, linear := MIRROR @ turn(20, 10, -20))
            for path in sorted((DATA / "ms_lesion_shapes").glob("*.nii.gz")):
                shapes = numbered_image(read_mask(path, "binary"))
                found, known = places(anatomy, moved(shapes, linear)), places(by_header, shapes)
                tally(counts["ms_lesion_shapes on a mirrored, tilted brain"], found, known, is_mirrored=True)
    return counts


def tumour_table(cohorts):
    wrong_poses = itertools.cycle([(0, 180, 0), (0, 0, 90), (90, 0, 0), (0, 90, 0), (180, 0, 0)])
    counts = defaultdict(Counter)
    for case in (case for cohort in cohorts for case in find_cases(cohort)):
        previews, brain = stripped(case)
        largest = numbered_image(read_reference(case).binary()) == 1
        centres = [Mask(sitk.GetArrayFromImage(one), Grid.of(one), LESIONS).positions_mm() for one in (largest, brain)]
        leftwards_mm = centres[0][:, 0].mean() - centres[1][:, 0].mean()
        for name, linear in {
            "as it is": None,
            "mirrored and tilted": MIRROR @ turn(-20, 10, 15),
            "header back to front (should get no place)": turn(0, 0, 180),
            "header upside down or on its side (likewise)": turn(*next(wrong_poses)),
        }.items():
            (place,) = places(*copy_of(previews, brain, largest, linear)).values()
            counts[name].update({"tumours": 1, "no place": place is None, "no lobes": bool(place and not place.lobes)})
            if place and abs(leftwards_mm) > CLEAR_MM:
                true = "left" if (leftwards_mm > 0) != ("mirrored" in name) else "right"
                counts[name].update({"side known": 1, "same side": place.side == true})
                counts[name].update({"other side": place.side == OPPOSITE[true]})
    return counts


if __name__ == "__main__":
    for table in (
        ms_table,
        lambda: tumour_table(list(map(Path, sys.argv[1:])) or [DATA / "glioma_2mm" / "cohort.csv"]),
    ):
        print(
            tabulate([{"copy": name} | {k: int(n) for k, n in row.items()} for name, row in table().items()], "keys"),
            flush=True,
        )
