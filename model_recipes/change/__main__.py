"""Make synthetic pairs of visits, train the network that finds lesion change on them, and export it.

It overwrites weights.safetensors in this folder and networks/change.onnx in the package. It takes about 20 minutes on
one core with bfloat16.
"""

import argparse
import logging
from pathlib import Path

from model_recipes.brain.export import save_weights
from model_recipes.change.brains import write_brains
from model_recipes.change.export import WEIGHTS, export
from model_recipes.change.training import train
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.storage.atomic import new_folder
from SlicerPrepAblation.training.splits import split_cases

STEPS = 3500


def main() -> None:
    parser = argparse.ArgumentParser("python -m model_recipes.change", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ms, ms_more and ms_lesion_shapes")
    parser.add_argument("gliomas", type=Path, help="the table of the glioma cohort at 1 mm")
    parser.add_argument("work", type=Path, help="a folder for the brains, 3 GB, and the latest weights")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    if not (brains := arguments.work / "brains").exists():
        ms = [case for name in ("ms", "ms_more") for case in find_cases(arguments.data / name / "cohort.csv")]
        shapes = sorted((arguments.data / "ms_lesion_shapes").glob("*.nii.gz"))
        with new_folder(brains) as draft:
            write_brains(ms, split_cases(find_cases(arguments.gliomas))[0], shapes, draft)
    save_weights(train(brains, STEPS, arguments.work / "latest.pt"), WEIGHTS)
    export()


if __name__ == "__main__":
    main()
