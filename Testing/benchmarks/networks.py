"""Each small network, trained briefly on the 2 mm cohort: `python -m benchmarks.networks [NAME...]`."""

import sys
import tempfile
import time
from pathlib import Path

from support.real_data import DATA

from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.workflows.train import train

STEPS = {"zoomnet": 300, "nnunet": 600, "unetr": 600, "cmmnet": 300, "deepscan": 600, "li": 1200}


def measure(network, folder):
    settings = Settings(
        recipe=[{"step": "zscore"}],  # The cohort is aligned, stripped and at 2 mm already.
        network=network,
        # Depthwise convolutions are slower in bfloat16.
        optimisation={"steps": STEPS[network], "precision": "float32" if network == "cmmnet" else "bfloat16"},
        prediction={"mirror": False, "overlap": 0.25},
    )
    times = []
    card = train(
        find_cases(DATA / "glioma_2mm" / "cohort.csv"),
        folder / network,
        settings,
        on_progress=lambda progress: progress.task == "Training" and times.append(time.process_time()),
    )
    dice = ", ".join(f"{region} {scores['dice']:.2f}" for region, scores in card.validation.scores.items())
    print(f"{network}: {STEPS[network]} steps, {times[-1] - times[0]:.0f} s of processor time; {dice}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or STEPS:
            measure(name, Path(scratch))
