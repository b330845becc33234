"""What fine-tuning the MS model from the thin-slice sites to the thick-slice one gains.

python -m benchmarks.ms SYNTHETIC_MODEL FOLDER

SYNTHETIC_MODEL is the first stage of `model_recipes.ms`. The thick-slice patients are tuned on and scored in two
halves. Finished models in FOLDER are reused.
"""

import sys
from pathlib import Path

from support.real_data import DATA

from model_recipes.ms.cross_validation import for_training, scored, show
from model_recipes.stages import ModelRecipe
from SlicerPrepAblation.datasets.inputs import find_cases

SOURCE_STEPS, TUNING_STEPS = 160, 80


def main(start, folder):
    cases = for_training(find_cases(DATA / "ms" / "cohort.csv"))
    thick = [case for case in cases if case.columns["site"] == "clinical2d"]
    thin, tuning = [case for case in cases if case not in thick], ModelRecipe("ms", TUNING_STEPS)
    source = ModelRecipe("ms", SOURCE_STEPS).trained("real", thin, folder / "source", start)
    before, after = scored(source, thick, folder / "before"), {}
    for half in (0, 1):
        tuned = tuning.trained("real", thick[half::2], folder / f"tuned{half}", source)
        after |= scored(tuned, thick[1 - half :: 2], folder / "after")
    for title, scores in (("before", before), ("after", after)):
        show(tuning, {**{case.name: ([case], scores) for case in thick}, title: (thick, scores)})


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
