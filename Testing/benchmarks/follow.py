"""`follow` against the experts' changes, on rescans without change, on different people, and against the clock.

python -m benchmarks.follow {accuracy,repeatability,growth,people,speed} [FOLDER]

What it writes is kept in FOLDER, if one is given.
"""

import itertools
import json
import resource
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from support.real_data import DATA, RAW_HEAD, files_of
from support.rescans import swollen, write_rescan, write_visits
from tabulate import tabulate

from benchmarks.timing import prepablation
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import connected_components, dice
from SlicerPrepAblation.preprocessing.visit_pair import VisitScans, alignment

DATES = {"before": "2020-01-01", "after": "2021-01-01"}
MS_VISITS = sorted(DATA.glob("ms_visits/*/"))


def scans_in(folder):
    return {name: path for name, path in files_of(folder).items() if path.exists()}


def table_of(patients, path):
    """Write a table of each patient's two visits."""
    rows = [
        (name, f"{name}_{v}", DATES[v], own)
        for name, two in patients.items()
        for v, own in zip(DATES, two, strict=True)
    ]
    return write_visits(path, rows)


def real_visits(folders):
    return {folder.name: [scans_in(folder / visit) for visit in DATES] for folder in folders}


def followed(patients, model, output):
    table = table_of(patients, output / f"{model}.csv")
    return json.loads(prepablation("follow", table, "--model", model, "--output", output, "--json").output)


def scores(change_file, reference_file):
    """A change of the experts is found, and one of ours is true, if it shares a voxel with the other's."""
    reference = sitk.ReadImage(reference_file)
    theirs = sitk.GetArrayFromImage(reference) > 0
    ours = Grid.of(reference).sample(sitk.ReadImage(change_file), nearest=True) > 0
    (their_parts, their_sizes), (our_parts, our_sizes) = map(connected_components, (theirs, ours))
    found, true = (len(np.unique(parts[ours & theirs])) for parts in (their_parts, our_parts))
    counts = {"experts": len(their_sizes) - 1, "found": found, "true": true, "false": len(our_sizes) - 1 - true}
    return {"Dice": dice(ours, theirs), **counts}


def accuracy(output):
    rows = [
        {"patient": row["patient"]}
        | scores(
            Path(row["folder"], row["case"], "change.nii.gz"), DATA / "ms_visits" / row["patient"] / "change.nii.gz"
        )
        for row in followed(real_visits(MS_VISITS), "ms", output)
    ]
    totals = {key: sum(row[key] for row in rows) for key in list(rows[0])[1:]}
    return [*rows, {"patient": "all", **totals, "Dice": totals["Dice"] / len(rows)}]


def repeatability(output):
    ms = {folder.name: folder / "after" for folder in MS_VISITS}
    ms |= {name: DATA / "ms" / name for name in ("clinical2d_1", "clinical2d_4", "ljubljana_patient07", "mslesseg_P39")}
    gliomas = {folder.name: folder for folder in (*sorted(DATA.glob("glioma_1mm/*/")), RAW_HEAD)}
    rows = []
    for model, folders in (("ms", ms), ("glioma", gliomas)):
        patients = {
            name: [scans_in(folder), write_rescan(scans_in(folder), output / "rescans" / name, seed)]
            for seed, (name, folder) in enumerate(folders.items())
        }
        for row in followed(patients, model, output):
            before, after = (
                v["volumes_ml"] for v in json.loads(Path(row["folder"], "follow.json").read_text())["visits"]
            )
            rows.append(
                {key: row[key] for key in ("patient", "new_lesions", "enlarged_lesions", "shrunk_lesions")}
                | {"change, %": " ".join(map(str, row["volume_change_percent"].values()))}
                | {"masks alone, %": " ".join(f"{100 * (after[k] / ml - 1):.1f}" for k, ml in before.items() if ml)}
            )
    return rows


def growth(output):
    """A real glioma against rescans in which the whole of it is enlarged by a known share of its volume."""
    folder = DATA / "glioma_1mm" / "Brats18_TCIA02_606_1"
    tumour = sitk.ReadImage(folder / "seg.nii.gz")
    points = Grid.of(tumour).positions_mm(np.argwhere(sitk.GetArrayViewFromImage(tumour))[:, ::-1])
    centre, patients = points.mean(axis=0), {}
    radius = np.linalg.norm(points - centre, axis=1).max()
    for percent in (10, 20, 40):
        (larger := output / "larger" / str(percent)).mkdir(parents=True)
        for name, path in scans_in(folder).items():
            image = swollen(sitk.ReadImage(path, sitk.sitkFloat32), centre, radius, (1 + percent / 100) ** (1 / 3))
            sitk.WriteImage(image, larger / f"{name}.nii")
        again = write_rescan({path.stem: path for path in sorted(larger.iterdir())}, larger / "again", percent)
        patients[f"plus{percent}"] = [scans_in(folder), again]
    return [{"growth": row["patient"], **row["volume_change_percent"]} for row in followed(patients, "glioma", output)]


def people(_):
    """The measures by which two visits are taken for one person's."""
    same = [(folder / "before", folder / "after") for folder in MS_VISITS]
    same += [(DATA / "ms/mslesseg_P14_visit1", DATA / "ms/mslesseg_P14_visit3")]
    same += [(DATA / "ms_more/tabriz_07", DATA / "ms_more/tabriz_10")]
    groups = [[folder / "after" for folder in MS_VISITS], sorted(DATA.glob("ms/clinical2d_*"))]
    groups += [
        [*DATA.glob("ms/ljubljana*"), *DATA.glob("ms/mslesseg_P*[19]")],
        sorted(DATA.glob("glioma_2mm/*/"))[::12],
    ]
    different = [pair for group in groups for pair in itertools.combinations(group, 2)]
    scans = {
        folder: VisitScans({Sequence.FLAIR: sitk.ReadImage(folder / "flair.nii.gz")}, None).scans[Sequence.FLAIR]
        for folder in {*itertools.chain(*same, *different)}
    }
    rows = []
    for name, pairs in (("one person", same), ("two people", different)):
        found = [alignment(*(scans[folder] for folder in pair)) for pair in pairs]
        for measure in ("sharpness", "local"):
            if values := [value for one in found if (value := getattr(one, measure)) is not None]:
                rows.append(
                    {"pairs of": name, "measure": measure, "n": len(values), "least": min(values), "most": max(values)}
                )
    return rows


def speed(output):
    """The medians of three runs of a pair, and of `segment` on its later study."""

    def seconds(*arguments):
        runs = []
        for _ in range(3):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            wall = prepablation(*arguments, "--output", tempfile.mkdtemp(dir=output)).seconds
            runs.append((wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
        return np.array([statistics.median(own) for own in zip(*runs, strict=True)])

    glioma = scans_in(DATA / "glioma_1mm" / "BraTS2021_01478")
    pairs = {
        "ms": real_visits(MS_VISITS[1:2]),
        "glioma": {"glioma": [write_rescan(glioma, output / "again", 0), glioma]},
    }
    rows = []
    for model, patient in pairs.items():
        table, name = table_of(patient, output / f"{model}.csv"), next(iter(patient))
        study = seconds("segment", table, "--only", f"{name}_after", "--model", model)
        pair = seconds("follow", table, "--model", model)
        ratio = pair / study
        rows.append(
            {"model": model, "study, s": study[0], "pair, s": pair[0], "ratio": ratio[0], "in CPU time": ratio[1]}
        )
    return rows


if __name__ == "__main__":
    part = {one.__name__: one for one in (accuracy, repeatability, growth, people, speed)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        (work := Path(sys.argv[2] if sys.argv[2:] else scratch).resolve()).mkdir(exist_ok=True)
        print(tabulate(part(work), "keys", floatfmt=".3f"))
