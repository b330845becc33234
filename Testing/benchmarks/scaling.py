"""The time and peak memory of every command, on a small input and on one that is ten times as large.

python -m benchmarks.scaling [GROUP...]
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import noise
from support.real_data import DATA, SEQUENCES, files_of
from support.reviews import items_by_name, rate
from support.small_study import write_study

from benchmarks.timing import elsewhere, prepablation
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases

CASES = 4
SLICES = 25


def write_cohort(folder, count):
    """A table of different patients at 2 mm."""
    patients = sorted(path for path in (DATA / "glioma_2mm").iterdir() if path.is_dir())[::-1][:count]
    rows = ([one.name, *files_of(one).values(), one / "seg.nii.gz", "brats2023"] for one in patients)
    with (folder / "cohort.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["case", *SEQUENCES, "seg", "labels"], *rows])
    return folder / "cohort.csv"


def cohorts(folder, times):
    """4 and 40 cases."""
    cohort, results = write_cohort(folder, CASES * times), folder / "results"
    yield "segment", ["segment", cohort, "--output", results]
    yield "segment again, all kept", ["segment", cohort, "--output", results]
    yield "evaluate", ["evaluate", results, "--reference", cohort]
    yield "preprocess", ["preprocess", cohort, "--recipe", "n4", "--spacing", 2, "--output", folder / "n4"]
    yield "fuse", ["fuse", cohort, "--output", folder / "fused"]
    yield "audit", ["audit", cohort, "--output", folder / "audit"]
    key, share = folder / "key", folder / "reading"
    sources = [f"--automatic=ours={results}", f"--manual=experts={cohort}"]
    yield "review create", ["review", "create", cohort, *sources, "--rater=A", "--output", key, "--share", share]
    rate(key, share, "A", dict.fromkeys(items_by_name(key), 2))
    yield "review summary", ["review", "summary", key]


def training(folder, times):
    """4 and 40 cases, with so few steps that the rest of the work shows."""
    cohort = write_cohort(folder, CASES * times)
    yield "train", ["train", cohort, "--spacing", 2, "--steps", 5, "--network", "li", "--output", folder / "model"]
    study = write_study(folder, {"both": "", "FLAIR": 'sequences = ["flair"]'}, steps=5)
    yield "study", ["study", study, "--output", folder / "study"]


def write_export(folder, files):
    for study in range(files // SLICES // len(PROTOCOLS)):
        for number, tags in enumerate(PROTOCOLS.values(), 1):
            voxels = noise(shape=(128, 128, SLICES))
            slices = make_series(number, voxels, visit=str(study), PatientID=str(study), **tags)
            save_series(folder / str(study) / str(number), slices)


def exports(folder, times):
    """1,000 and 10,000 DICOM files."""
    elsewhere(write_export, folder, 1000 * times)
    yield "scan", ["scan", folder, "--json"]


def write_dicom_study(folder, spacing_mm):
    case = find_cases(DATA / "glioma_1mm" / "cohort.csv")[1]
    for number, (sequence, image) in enumerate(case.read(tuple(Sequence)).items(), 1):
        grid = Grid.of(image).with_spacing(spacing_mm)
        voxels = grid.sample(image).round().astype(np.int16).T
        save_series(folder, make_series(number, voxels, grid.ijk_to_ras, **PROTOCOLS[sequence]))


def voxels(folder, times):
    """One DICOM study with voxels of 1.5 mm and of 0.7 mm."""
    elsewhere(write_dicom_study, dicom := folder / "dicom", 1.5 / times ** (1 / 3))
    yield "segment --mask-only", ["segment", dicom, "--case=a", "--mask-only", "--output", folder]
    mask = folder / "a" / "mask.seg.nrrd"
    yield "report", ["report", folder / "a", "--series", dicom]
    yield "correct", ["correct", folder / "a", mask]
    yield "export", ["export", mask, "--series", dicom, "--output", folder / "seg.dcm"]


def scores(folder, times):
    """Eight arms and three regions, with 60 and 600 patients."""
    dice = np.random.default_rng(0).uniform(0.6, 0.95, (60 * times, 8, 3))
    rows = ([f"p{case}", f"arm{arm}", f"r{region}", one] for (case, arm, region), one in np.ndenumerate(dice))
    with (folder / "scores.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["case", "arm", "region", "dice"], *rows])
    yield "compare", ["compare", folder / "scores.csv", "--baseline=arm0", "--output", folder / "out"]


def slices(folder, times):
    """1 and 10 slices, with compressed sensing."""
    settings = ["--methods=cs", "--padding=2", "--quality=50", f"--slices={times}"]
    yield "crimes", ["crimes", DATA / "spectra" / "unpadded_t1.nii.gz", *settings, "--output", folder / "out"]


if __name__ == "__main__":
    for group in (cohorts, training, exports, voxels, scores, slices):
        if group.__name__ in (sys.argv[1:] or [group.__name__]):
            print(group.__doc__)
            for times in (1, 10):
                with tempfile.TemporaryDirectory() as scratch:
                    for name, arguments in group(Path(scratch), times):
                        took = prepablation(*arguments)
                        print(f"  {name}, x{times}: {took.seconds:.1f} s, {took.peak_mb:.0f} MB", flush=True)
