"""The whole `segment` command against MONAI's BraTS network, ANTsPy and deepbet, which have their own environment:

python3 -m venv /tmp/peers && /tmp/peers/bin/pip install antspyx deepbet monai
python -m benchmarks.speed /tmp/peers/bin/python
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import SimpleITK as sitk
from support.real_data import DATA, NEMA
from tabulate import tabulate

from benchmarks.timing import elsewhere, prepablation, timed
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.tables import write_table

RAW = DATA / "heads" / "glioma_tcga_fg_6692"
REPEATS = 3
COHORT_SIZE = 9
# Only the work is timed: not the start-up, and not the writing of a mask or report. Weights don't affect the time.
PEER = """
import json, sys, time, ants, deepbet, torch
from monai.networks.nets import SegResNet
raw, scratch = sys.argv[1:]
network = SegResNet(blocks_down=(1, 2, 2, 4), init_filters=16, in_channels=4, out_channels=3, dropout_prob=0.2).eval()
images, marks = torch.randn(1, 4, 240, 240, 160), [time.perf_counter()]
fixed = ants.image_read(f"{raw}/t1ce.nii.gz")
for name in ("t1", "t2", "flair"):
    ants.registration(fixed, ants.image_read(f"{raw}/{name}.nii.gz"), "Rigid")
deepbet.run_bet([f"{raw}/t1ce.nii.gz"], mask_paths=[f"{scratch}/brain.nii.gz"], no_gpu=True)
marks.append(time.perf_counter())
with torch.inference_mode():
    network(images)
print(json.dumps([time.perf_counter() - marks[0], time.perf_counter() - marks[1]]))
"""


def segment(source):
    with tempfile.TemporaryDirectory() as output:
        return prepablation("segment", source, "--output", output)[:2]


def cohort_of(cases, path):
    rows = [{"case": f"case{n}", **{s: one.path for s, one in case.scans.items()}} for n, case in enumerate(cases)]
    write_table(path, list(rows[0]), rows)
    return path


def at_half_a_millimetre(case, folder):
    folder.mkdir()
    for sequence, image in case.read(tuple(Sequence)).items():
        grid = Grid.of(image).with_spacing(0.5)
        sitk.WriteImage(grid.image(grid.sample(image).round().astype("int16")), folder / f"{sequence}.nii.gz", True, 1)
    return folder


def main(peer_python, scratch):
    cases = find_cases(DATA / "glioma_1mm" / "cohort.csv")
    sources = {
        "raw": RAW,
        "dicom": NEMA,
        "one": cohort_of(cases[:1], scratch / "one.csv"),
        "many": cohort_of([cases[n % len(cases)] for n in range(1 + COHORT_SIZE)], scratch / "many.csv"),
        "fine": elsewhere(at_half_a_millimetre, cases[0], scratch / "fine"),
    }
    peers, ours = [], []
    for _ in range(REPEATS):
        _, memory, line = timed(peer_python, "-c", PEER, RAW, scratch)
        peers.append([*json.loads(line.splitlines()[-1]), memory])
        ours.append({name: segment(source) for name, source in sources.items()})
    whole, forward, memory = map(statistics.median, zip(*peers, strict=True))
    seconds, peak = ({name: statistics.median(one[name][n] for one in ours) for name in sources} for n in (0, 1))
    further = (seconds["many"] - seconds["one"]) / COHORT_SIZE
    rows = [
        ["raw study", seconds["raw"], whole, whole / seconds["raw"], peak["raw"]],
        ["one prepared case", seconds["one"], forward, forward / seconds["one"], peak["one"]],
        ["each further case", further, forward, forward / further, peak["many"]],
        ["NEMA study, with its SEG", seconds["dicom"], None, None, peak["dicom"]],
        ["that case at 0.5 mm", seconds["fine"], None, None, peak["fine"]],
    ]
    print(
        tabulate(rows, ["work", "ours, s", "peer, s", "ratio", "peak, MB"], floatfmt=("", ".2f", ".1f", ".1f", ".0f"))
    )
    print(f"The NEMA study takes {seconds['dicom'] / seconds['raw']:.2f} times the raw study.")
    print(f"The peer's peak is {memory:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
