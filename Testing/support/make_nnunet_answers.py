"""Makes `nnunet_answers.zip`: tiny models that nnU-Net v2 planned and trained on drawn shapes, and its own predictions.

Run it in an environment that has `nnunetv2`. It needs nothing of PrepAblation, so its answers are independent.
"""

import json
import os
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

# For each sequence, the brightness of each label.
_BRIGHTNESS = ((40, 75, 65), (50, 45, 95))
NESTED = {"background": 0, "Meningioma and oedema": [1, 2], "Meningioma": [2]}
MODELS = {
    # Turned files with thick slices along j, which nnU-Net transposes. Its labels compete, and it has two folds.
    "thick": {
        "spacing": (1.5, 5.0, 1.6),
        "direction": (0, 1, 0, -1, 0, 0, 0, 0, 1),
        "description": {"labels": {"background": 0, "cavity wall": 1, "Cavity": 2}},
        "configuration": "3d_fullres",
        "changes": {"spacing": [6.5, 1.9, 1.8], "patch_size": [8, 16, 16]},
        "levels": {"kernel_sizes": [[1, 3, 3], [3, 3, 3], [3, 3, 3]], "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2]]},
        "folds": [0, 1],
    },
    "residual": {
        "spacing": (2.0, 2.2, 2.4),
        "direction": (-1, 0, 0, 0, 1, 0, 0, 0, 1),
        "description": {
            "labels": NESTED,
            "regions_class_order": [1, 2],
            "overwrite_image_reader_writer": "NibabelIOWithReorient",
        },
        "planner": "nnUNetPlannerResEncM",
        "configuration": "3d_fullres",
        "changes": {"spacing": [2.0, 2.5, 3.0], "patch_size": [16, 16, 24], "use_mask_for_norm": [True, True]},
        "levels": {"kernel_sizes": [[3, 3, 3]] * 3, "strides": [[1, 1, 1], [2, 2, 2], [2, 2, 2]]},
        "folds": ["all"],
    },
    "slices": {
        "spacing": (1.5, 1.5, 4.0),
        "direction": (1, 0, 0, 0, 1, 0, 0, 0, 1),
        "description": {"labels": {"background": 0, "cavity wall": 1, "Cavity": 2}},
        "configuration": "2d",
        "changes": {
            "spacing": [1.2, 1.3],
            "patch_size": [16, 24],
            "normalization_schemes": ["RescaleTo01Normalization", "CTNormalization"],
        },
        "levels": {"kernel_sizes": [[3, 3]] * 3, "strides": [[1, 1], [2, 2], [2, 2]]},
        "folds": [0],
    },
}


def write_case(model, folder, part, number):
    """Draw a noisy ball with blank margins and two nested bright parts, in two sequences."""
    rng, spacing = np.random.default_rng(number), model["spacing"][::-1]
    mm = np.moveaxis(np.indices([round(side / step) for side, step in zip((52, 56, 48), spacing, strict=True)]), 0, -1)
    mm = mm * spacing
    distance = np.linalg.norm(mm - rng.uniform(20, 30, 3), axis=-1)
    is_inside = np.linalg.norm(mm - (27, 26, 23), axis=-1) < 22
    labels = (distance < 14).astype(np.uint8) * is_inside + (distance < 9)
    scans = [(np.take(levels, labels) + rng.normal(0, 4, labels.shape)) * is_inside for levels in _BRIGHTNESS]
    files = [f"images{part}/case{number}_{channel:04}" for channel in range(2)] + [f"labels{part}/case{number}"]
    for name, voxels in zip(files, (*scans, labels), strict=True):
        image = sitk.GetImageFromArray(voxels.astype(np.uint8))
        image.SetSpacing(model["spacing"])
        image.SetDirection(model["direction"])
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, str(folder / f"{name}.nii.gz"))


def trained(number, model, root):
    """Plan and train a model with nnU-Net, narrowed to three small levels, and return its folder."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api  # noqa: PLC0415
    from nnunetv2.run.run_training import get_trainer_from_args  # noqa: PLC0415
    from nnunetv2.training.nnUNetTrainer.variants.optimizer.nnUNetTrainerAdam import nnUNetTrainerAdam  # noqa: PLC0415

    os.environ["nnUNet_n_proc_DA"] = "1"  # noqa: SIM112
    api.extract_fingerprints([number], num_processes=1, verbose=False)
    identifier = api.plan_experiments([number], model.get("planner", "ExperimentPlanner"))
    (path,) = root.glob(f"preprocessed/Dataset{number:03}_*/{identifier}.json")
    plans = json.loads(path.read_text())
    configuration = plans["configurations"][model["configuration"]]
    configuration |= model["changes"] | {"batch_size": 4}
    arguments = configuration["architecture"]["arch_kwargs"]
    depths = "n_blocks_per_stage" if "n_blocks_per_stage" in arguments else "n_conv_per_stage"
    arguments |= model["levels"] | {"n_stages": 3, "features_per_stage": [3, 6, 6], depths: [1, 2, 1]}
    arguments["n_conv_per_stage_decoder"] = [1, 2]
    path.write_text(json.dumps(plans))
    api.preprocess([number], identifier, [model["configuration"]], [1], verbose=False)
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    for fold in model["folds"]:
        trainer = get_trainer_from_args(
            str(number), model["configuration"], fold, "nnUNetTrainer", identifier, device=torch.device("cpu")
        )
        trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 1, 90, 1
        trainer.initial_lr = 0.02
        trainer.configure_optimizers = partial(nnUNetTrainerAdam.configure_optimizers, trainer)  # It learns sooner.
        trainer.run_training()
        trainer.optimizer.state.clear()  # It is most of the file.
        trainer.save_checkpoint(str(Path(trainer.output_folder) / "checkpoint_final.pth"))
    return Path(trainer.output_folder).parent


def main(root):
    # nnU-Net reads these as it is imported.
    os.environ.update({f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")})
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor  # noqa: PLC0415

    with zipfile.ZipFile(Path(__file__).with_name("nnunet_answers.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (name, model) in enumerate(MODELS.items(), 1):
            raw = root / "raw" / f"Dataset{number:03}_{name}"
            for case in range(6):
                write_case(model, raw, "Tr" if case else "Ts", case)
            description = {"channel_names": {"0": "T2w", "1": "ADC"}, "numTraining": 5, "file_ending": ".nii.gz"}
            (raw / "dataset.json").write_text(json.dumps(description | model["description"]))
            folder, predictor = trained(number, model, root), nnUNetPredictor(device=torch.device("cpu"))
            predictor.initialize_from_trained_model_folder(str(folder), model["folds"])
            (raw / "predicted").mkdir()
            predictor.predict_from_files_sequential(str(raw / "imagesTs"), str(raw / "predicted"))
            for pattern in ("plans.json", "dataset.json", "fold_*/checkpoint_final.pth"):
                for path in folder.glob(pattern):
                    archive.write(path, f"{name}/model/{path.relative_to(folder)}")
            for pattern in ("dataset.json", "*Ts/*", "predicted/case*", "predicted/dataset.json"):
                for path in raw.glob(pattern):
                    archive.write(path, f"{name}/{path.relative_to(raw)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
