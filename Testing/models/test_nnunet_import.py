"""Imported nnU-Net v2 models, against what nnU-Net itself predicted in `support/make_nnunet_answers.py`."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import support
import torch
from support.images import voxels_of

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.datasets.layouts.nnunet_labels import nnunet_labels
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import needs_torch


@pytest.fixture
def answers(tmp_path):
    with zipfile.ZipFile(Path(support.__file__).with_name("nnunet_answers.zip")) as archive:
        archive.extractall(tmp_path / "nnunet")
    return tmp_path / "nnunet"


def agreement(results, folder):
    """The share of the voxels that either mask labels, in which ours and nnU-Net's agree."""
    ours, theirs = voxels_of(results / "case0/mask.nii.gz"), voxels_of(folder / "predicted/case0.nii.gz")
    assert np.bincount(theirs.ravel())[[1, 2]].min() > 20
    return np.mean((ours == theirs)[(ours > 0) | (theirs > 0)])


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("name", ["thick", "residual", "slices"])
def test_an_imported_model_gives_nnunets_own_mask_in_both_runtimes(answers, tmp_path, prepablation, name):
    model = tmp_path / "model"
    run = prepablation("models", "import", answers / name / "model", "--output", model)
    assert (run.status, needs_torch(model, "cpu")) == (0, False), run.err
    assert open_model(model).card.sequences == ("t2", "adc")
    for runtime in ("onnx", "torch"):
        run = prepablation("segment", answers / name, "--model", model, "--output", tmp_path / runtime, "--mask-only")
        assert run.status == 0, run.err
        assert agreement(tmp_path / runtime, answers / name) > 0.995
        (model / "onnx.json").unlink(missing_ok=True)

    ours = prepablation("evaluate", tmp_path / "onnx", "--reference", answers / name, "--json").rows
    theirs = prepablation(
        "evaluate", answers / name / "predicted", "--reference", answers / name / "labelsTs", "--json"
    )
    assert [row["region"] for row in ours] == [row["region"] for row in theirs.rows]
    assert [row["dice"] for row in ours] == pytest.approx([row["dice"] for row in theirs.rows], abs=0.01)


def test_scans_in_another_axis_order_are_refused_or_turned(answers, tmp_path, prepablation):
    thick, images = answers / "thick", []
    for channel, option in enumerate(("--t2=", "--image=adc=")):
        image = sitk.ReadImage(str(thick / f"imagesTs/case0_{channel:04}.nii.gz"))
        sitk.WriteImage(sitk.DICOMOrient(image, "SRA"), str(tmp_path / f"{channel}.nii"))
        images.append(f"{option}{tmp_path / f'{channel}.nii'}")
    axes = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())
    sitk.WriteImage(
        sitk.DICOMOrient(sitk.ReadImage(str(thick / "predicted/case0.nii.gz")), "SRA"),
        str(thick / "predicted/case0.nii.gz"),
    )
    for name, options in (("stored", []), ("turned", ["--axes", axes])):
        assert prepablation("models", "import", thick / "model", "--output", tmp_path / name, *options).status == 0
    given = [*images, "--case=case0", "--mask-only", "--output", tmp_path / "out", "--model"]
    assert prepablation("segment", *given, tmp_path / "turned").status == 0
    assert agreement(tmp_path / "out", thick) > 0.995
    edit(tmp_path / "stored/card.json", lambda card: card["network"].update(transpose=[0, 1, 2]))
    assert "thick slices lie along another axis" in prepablation("segment", *given, tmp_path / "stored").err


def configured(**changes):
    return lambda plans: plans["configurations"]["3d_fullres"].update(changes)


def built(**changes):
    return lambda plans: plans["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"].update(changes)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("plans", configured(previous_stage="3d_lowres"), "cascade"),
        ("plans", configured(normalization_schemes=["Mine", "Mine"]), "normalisation scheme is 'Mine'"),
        ("plans", configured(resampling_fn_data="resample_torch_fornnunet"), "resampling function"),
        ("plans", configured(spacing=[0.001, 1, 1]), "spacing_mm"),
        ("plans", built(nonlin="mine.LeakyReLU"), "activation is 'mine.LeakyReLU'"),
        ("plans", built(nonlin_first=True), "'nonlin_first'"),
        ("plans", built(features_per_stage=[2048] * 3), "weights don't fit"),
        ("plans", lambda plans: plans.pop("transpose_forward"), "lacks something"),
        ("dataset", lambda data: data.update(channel_names={"0": "MRI", "1": "zscore"}), "after --sequences"),
        ("dataset", lambda data: data["labels"].update(Cavity=5), "not 0, 1, 2"),
    ],
)
def test_what_we_cannot_reproduce_is_refused(answers, tmp_path, prepablation, file, change, cause):
    edit(answers / f"thick/model/{file}.json", change)
    run = prepablation("models", "import", answers / "thick/model", "--output", tmp_path / "model")
    assert (run.status, cause in run.err, (tmp_path / "model").exists()) == (2, True, False), run.err


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_with_code_is_refused_and_the_other_fold_can_be_chosen(answers, tmp_path, prepablation):
    source = answers / "thick/model"
    torch.save({"logging": MakesAFolder(tmp_path / "ran")}, source / "fold_1/checkpoint_final.pth")
    run = prepablation("models", "import", source, "--output", tmp_path / "model")
    assert (run.status, "fold_1/checkpoint_final.pth" in run.err, (tmp_path / "ran").exists()) == (2, True, False)
    assert (
        "has to be imported"
        in prepablation("segment", answers / "thick", "--model", source, "--output", tmp_path / "o").err
    )

    options = ["--folds", "0", "--sequences", "flair", "swi", "--no-mirror"]
    assert prepablation("models", "import", source, "--output", tmp_path / "model", *options).status == 0
    card = open_model(tmp_path / "model").card
    assert (card.network.folds, card.sequences, card.prediction.mirror) == (("0",), ("flair", "swi"), False)


def test_plans_in_the_early_format_and_inherited_ones_give_the_same_network(answers, tmp_path, prepablation):
    def as_early(plans):
        own = plans["configurations"]["3d_fullres"]
        given = own.pop("architecture")["arch_kwargs"]
        plans["configurations"] = {"base": own, "3d_fullres": {"inherits_from": "base"}}
        own.update(UNet_class_name="PlainConvUNet", UNet_base_num_features=3, unet_max_num_features=6)
        own.update(conv_kernel_sizes=given["kernel_sizes"], pool_op_kernel_sizes=given["strides"])
        own.update(n_conv_per_stage_encoder=given["n_conv_per_stage"], n_conv_per_stage_decoder=[1, 2])

    shutil.copytree(answers / "thick/model", tmp_path / "early")
    edit(tmp_path / "early/plans.json", as_early)
    for source, name in ((answers / "thick/model", "a"), (tmp_path / "early", "b")):
        assert prepablation("models", "import", source, "--output", tmp_path / name, "--folds", "0").status == 0
    assert open_model(tmp_path / "a").fingerprint == open_model(tmp_path / "b").fingerprint


def test_labels_keep_their_values_and_a_glioma_is_recognised():
    regions = {"background": 0, "whole tumor": [1, 2, 3], "tumor core": [1, 3], "enhancing tumor": 3, "ignore": 4}
    assert nnunet_labels({"labels": regions, "regions_class_order": [2, 1, 3]}) == (GLIOMA, (2, 1, 3), True)
    with pytest.raises(InputError, match="regions_class_order"):
        nnunet_labels({"labels": regions, "regions_class_order": [1, 2, 3]})

    decathlon = nnunet_labels(
        {"labels": {"background": 0, "edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3}}
    )
    assert {one.key: one.value for one in decathlon.scheme.segments} == {"oedema": 1, "necrosis": 2, "enhancing": 3}
    assert decathlon.scheme.regions == GLIOMA.regions

    nested = {"background": 0, "Méta + œdème": [1, 2], "転移": [2]}
    scheme = nnunet_labels({"labels": nested, "regions_class_order": [1, 2]}).scheme
    assert [(one.value, one.name) for one in scheme.segments] == [(1, "Méta + œdème (rest)"), (2, "転移")]
    assert [len(region.segments) for region in scheme.regions] == [2, 1]
