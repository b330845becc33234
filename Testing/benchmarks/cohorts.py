"""Time and peak memory of `segment` on 30 and 300 cases, and of `scan` on 1,000 and 10,000 DICOM files."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import noise
from support.real_data import DATA, SEQUENCES, files_of

PATIENTS = 10
SLICES = 25


def measure(label, count, *arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "SlicerPrepAblation", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0
    print(
        f"{label}, {count}: {seconds:.1f} s, {seconds / count:.4f} s each, {usage.ru_maxrss / 1024:.0f} MB", flush=True
    )


def segment_cohort(folder, count):
    """The same patients over and over, so that both sizes do the same work per case."""
    patients = sorted(path for path in (DATA / "glioma_2mm").iterdir() if path.is_dir())[::8][:PATIENTS]
    with (folder / "cohort.csv").open("w", newline="") as file:
        rows = ([f"case{n}", *files_of(patients[n % PATIENTS]).values()] for n in range(count))
        csv.writer(file).writerows([["case", *SEQUENCES], *rows])
    for label in ("segment, cases", "segment again, cases"):
        measure(label, count, "segment", folder / "cohort.csv", "--output", folder / "out")


def scan_export(folder, count):
    for study in range(count // SLICES // len(PROTOCOLS)):
        for number, tags in enumerate(PROTOCOLS.values(), 1):
            slices = make_series(
                number, noise(shape=(128, 128, SLICES)), visit=str(study), PatientID=str(study), **tags
            )
            save_series(folder / str(study) / str(number), slices)
    measure("scan, files", count, "scan", folder, "--json")


if __name__ == "__main__":
    for job, count in ((scan_export, 1000), (scan_export, 10_000), (segment_cohort, 30), (segment_cohort, 300)):
        with tempfile.TemporaryDirectory() as scratch:
            job(Path(scratch), count)
