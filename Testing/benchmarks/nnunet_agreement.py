"""How well an imported nnU-Net agrees with nnU-Net's own predictor, and the processor time that it takes.

nnUNetv2_predict_from_modelfolder -m MODEL -i DATASET/imagesTs -o PREDICTIONS -device cpu
python Testing/benchmarks/nnunet_agreement.py MODEL DATASET/imagesTs PREDICTIONS
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.workflows.import_nnunet import import_nnunet
from SlicerPrepAblation.workflows.segment import segment


def main(model: Path, images: Path, predictions: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        imported = Path(scratch) / "model"
        print("Recipe:", *(step.step for step in import_nnunet(model, imported, on_notice=print).recipe))
        started = time.process_time()
        outcomes = segment(find_cases(images), Path(scratch) / "results", model=imported, mask_only=True)
        print(f"Segmenting took {time.process_time() - started:.1f} s of processor time.")
        for outcome in outcomes:
            if not outcome.folder:
                print(f"{outcome.case}: {outcome.message}")
                continue
            files = (outcome.folder / "mask.nii.gz", predictions / f"{outcome.case}.nii.gz")
            ours, theirs = (sitk.GetArrayFromImage(sitk.ReadImage(str(file))) for file in files)
            is_same, in_either = ours == theirs, (ours > 0) | (theirs > 0)
            print(
                f"{outcome.case}: {is_same.mean():.5%} of voxels agree, and {is_same[in_either].mean():.3%} of those "
                f"that either labels. nnU-Net's voxels of each label: {np.bincount(theirs.ravel())[1:].tolist()}"
            )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
