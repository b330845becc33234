"""Processor time to the same validation Dice as nnunetv2: `python -m benchmarks.nnunet_speed COHORT PYTHON`.

COHORT is the table of the whole low-grade heads, and PYTHON an interpreter that has nnunetv2. Every third patient
validates. Both programs get one thread, the FLAIR at 4 mm, the network, patch and batch of `heads-nnunet.toml`, and
predict without mirroring or post-processing. Each keeps its own optimiser, augmentation and precision. Each budget is a
training of its own, because both lower the learning rate to zero at its end.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import torch
from support.images import dice, voxels_of
from support.real_data import REPOSITORY

from SlicerPrepAblation import api
from SlicerPrepAblation.training.settings import merged

OUR_STEPS, THEIR_STEPS = (250, 500, 1000), (500, 1500)
TEMPLATE = tomllib.loads((REPOSITORY / "Resources" / "Studies" / "heads-nnunet.toml").read_text())


def ours(rows, steps, folder):
    """Return the mean validation Dice, the seconds of training, and those of all the work from the files on."""
    with (folder / "cohort.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    changes = {"optimisation": {"steps": steps}, "prediction": {"min_confidence": 0}}
    settings = merged(TEMPLATE["defaults"], changes | {"recipe": TEMPLATE["arm"][0]["recipe"]})
    times, started = [], time.process_time()
    card = api.train(
        folder / "cohort.csv",
        folder / f"ours-{steps}",
        settings,
        click_steps=0,
        on_progress=lambda progress: progress.task == "Training" and times.append(time.process_time()),
    )
    return card.validation.scores["lesion"]["dice"], times[-1] - times[0], time.process_time() - started


def theirs(rows, python, folder):
    """Yield the steps and the same three figures for each of nnunetv2's budgets."""
    task = {"rows": rows, "steps": THEIR_STEPS, "network": TEMPLATE["defaults"]["network"], "spacing_mm": 4}
    (folder / "task.json").write_text(json.dumps(task))
    script = Path(__file__).with_name("nnunet_peer.py")
    subprocess.run([python, "-P", script, folder], check=True, stdout=subprocess.DEVNULL)
    for steps, (training, whole) in json.loads((folder / "seconds.json").read_text()).items():
        scores = [
            dice(voxels_of(folder / steps / f"{row['case']}.nii.gz") > 0, voxels_of(row["seg"]) > 0)
            for row in rows
            if row["split"] == "validation"
        ]
        yield int(steps), (float(np.mean(scores)), training, whole)


def main(cohort, python):
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    with cohort.open(newline="", encoding="utf-8-sig") as file:
        rows = [
            {"case": row["case"], "labels": "binary", "split": "train" if number % 3 else "validation"}
            | {name: str(cohort.absolute().parent / row[name]) for name in ("flair", "seg")}
            for number, row in enumerate(csv.DictReader(file))
        ]
    with tempfile.TemporaryDirectory() as folder:
        peer = dict(theirs(rows, python, Path(folder)))
        own = {steps: ours(rows, steps, Path(folder)) for steps in OUR_STEPS}
    for name, results in (("nnunetv2", peer), ("ours", own)):
        for steps, (score, training, whole) in results.items():
            print(f"{name:9}{steps:5} steps: Dice {score:.3f}, {training:.0f} s of training, {whole:.0f} s in all")
    for steps, (score, training, whole) in peer.items():
        match = next((one for one in own.values() if one[0] >= score), None)
        verdict = f"{training / match[1]:.1f} times as fast, {whole / match[2]:.1f} in all" if match else "not reached"
        print(f"To nnunetv2's Dice after {steps} steps: {verdict}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
