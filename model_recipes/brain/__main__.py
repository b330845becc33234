"""Label the heads, train the network that finds the brain, and export it. It takes about 25 minutes on one core.

It overwrites weights.safetensors in this folder and networks/brain.onnx in the package.
Labelling needs `pip install deepbet==1.0.2`, and both it and training are fastest on a processor with bfloat16.
"""

import argparse
import logging
from pathlib import Path

from model_recipes.brain.export import export, save_weights
from model_recipes.brain.heads import training_heads
from model_recipes.brain.training import train

STEPS = 5500


def main() -> None:
    parser = argparse.ArgumentParser("python -m model_recipes.brain", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds glioma_2mm, ms, ms_more and ms_visits")
    parser.add_argument("lgg", type=Path, help="the folder of the TCGA-LGG heads, with their cohort.csv")
    parser.add_argument("work", type=Path, help="a folder for the labels and the latest weights")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    (labels := arguments.work / "labels").mkdir(parents=True, exist_ok=True)
    heads = list(training_heads(arguments.data, arguments.lgg, labels))
    save_weights(train(heads, STEPS, arguments.work / "latest.pt"))
    export()


if __name__ == "__main__":
    main()
