"""nnunetv2's side of `nnunet_speed`, which runs it in that package's own environment on the task in a folder."""

import json
import os
import shutil
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
os.environ.update({f"nnUNet_{name}": str(FOLDER / name) for name in ("raw", "preprocessed", "results")})
os.environ.update(nnUNet_compile="0", nnUNet_def_n_proc="1", nnUNet_n_proc_DA="1")

import torch  # noqa: E402 (nnunetv2 reads those variables when it is imported)
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning  # noqa: E402
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor  # noqa: E402
from nnunetv2.run.run_training import get_trainer_from_args  # noqa: E402

NAME, CONFIGURATION, STEPS_PER_EPOCH = "Dataset001_Heads", "3d_fullres", 50


def seconds():
    """The processor time so far, with that of ended children."""
    return sum(os.times()[:4])


def prepare(task):
    """Plan and preprocess the training cases, with the task's spacing and network in the place of the planned ones."""
    raw, training = FOLDER / "raw" / NAME, [row for row in task["rows"] if row["split"] == "train"]
    for part, column, ending in (("imagesTr", "flair", "_0000"), ("labelsTr", "seg", "")):
        (raw / part).mkdir(parents=True)
        for row in training:
            shutil.copy(row[column], raw / part / f"{row['case']}{ending}.nii.gz")
    dataset = {"channel_names": {"0": "FLAIR"}, "labels": {"background": 0, "tumour": 1}, "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(dataset | {"numTraining": len(training)}))
    planning.extract_fingerprints([1], num_processes=1)
    path = FOLDER / "preprocessed" / NAME / f"{planning.plan_experiments([1])}.json"
    plans, widths = json.loads(path.read_text()), task["network"]["widths"]
    own, levels = plans["configurations"][CONFIGURATION], len(widths)
    own.update(spacing=[task["spacing_mm"]] * 3, patch_size=[task["network"]["patch"]] * 3, batch_size=2)
    own["architecture"]["arch_kwargs"].update(
        n_stages=levels,
        features_per_stage=widths,
        kernel_sizes=[[3] * 3] * levels,
        strides=[[1] * 3] + [[2] * 3] * (levels - 1),
        n_conv_per_stage=[2] * levels,
        n_conv_per_stage_decoder=[2] * (levels - 1),
    )
    path.write_text(json.dumps(plans))
    planning.preprocess([1], path.stem, [CONFIGURATION], [1])


def train(steps):
    """Train in this process, with a single batch of validation in each epoch, and return the model's folder."""
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    trainer = get_trainer_from_args("1", CONFIGURATION, "all", device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch = steps // STEPS_PER_EPOCH, STEPS_PER_EPOCH
    trainer.num_val_iterations_per_epoch = 1
    trainer.logger.plot_progress_png = lambda _folder: None  # Its plot of each epoch would be charged to it.
    trainer.run_training()
    return trainer.output_folder_base


def predict(model, rows, output):
    predictor = nnUNetPredictor(
        use_mirroring=False, perform_everything_on_device=False, device=torch.device("cpu"), allow_tqdm=False
    )
    predictor.initialize_from_trained_model_folder(model, ["all"])
    output.mkdir()
    predictor.predict_from_files_sequential(
        [[row["flair"]] for row in rows], [str(output / row["case"]) for row in rows]
    )


def main():
    torch.set_num_threads(1)
    task, found, started = json.loads((FOLDER / "task.json").read_text()), {}, seconds()
    prepare(task)
    preparing = seconds() - started
    for steps in task["steps"]:
        started = seconds()
        model = train(steps)
        training = seconds() - started
        predict(model, [row for row in task["rows"] if row["split"] == "validation"], FOLDER / str(steps))
        found[steps] = training, preparing + seconds() - started
    (FOLDER / "seconds.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
