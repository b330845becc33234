"""Sequences other than T1, T1CE, T2 and FLAIR, from a table to a model's input."""

import json
import pickle

import numpy as np
import pytest
import torch
from support.images import save_nifti, voxels_of
from support.small_model import SETTINGS, SHAPE, write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.sequences import Sequence, any_sequence_called, in_order, reference_sequence
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.training.new_card import card_for, sequences_of
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.settings import Settings

ADC, SWI = Sequence("adc"), Sequence("swi")


def test_a_name_gives_one_sequence_however_it_is_spelt():
    assert Sequence("A.D.C") is pickle.loads(pickle.dumps(ADC)) is ADC
    assert [Sequence(name) for name in ("T1c", "T2*", "DWI b1000")] == ["t1ce", "t2star", "dwib1000"]
    assert in_order({SWI, ADC, Sequence.T2}) == ["t2", "adc", "swi"]
    assert (reference_sequence([SWI, ADC]), list(Sequence)) == ("adc", ["t1", "t1ce", "t2", "flair"])
    for name in ("seg", "fusion", "", "3", "x" * 25, "T1-C"):
        with pytest.raises(InputError, match="name of a sequence"):
            any_sequence_called(name)


def test_columns_of_images_are_sequences_and_those_of_masks_or_numbers_are_not(tmp_path):
    (tmp_path / "t.csv").write_text(
        "case,FLAIR,ADC path,my map,PD,seg rater 2,atlas\n"
        "a,f.nii,a.nii,m.nrrd,0.7,s.nii,x.nii\nb,g.nii,n/a,,1,t.nii,x.nii"
    )
    first, second = cases = find_cases(tmp_path / "t.csv")
    assert (list(first.scans), list(second.scans)) == (["flair", "adc", "mymap"], ["flair"])
    assert list(first.columns) == ["PD", "seg rater 2", "atlas"]
    write_cohort_table(tmp_path / "again.csv", cases)
    assert [case.scans for case in find_cases(tmp_path / "again.csv")] == [case.scans for case in cases]


def test_a_model_learns_a_lesion_that_only_the_adc_shows(tmp_path, prepablation):
    table = write_cohort(tmp_path / "cohort", "abcde", split=["train"] * 4 + ["validation"])
    table.write_text(table.read_text().replace("t1ce", "adc"))
    for number in range(5):
        folder = table.parent / str(number)
        (folder / "t1ce.nii").rename(folder / "adc.nii")
        noise = np.random.default_rng(100 + number).normal(100, 10, SHAPE).astype(np.int16)
        save_nifti(folder / "flair.nii", noise, np.diag([2, 2, 2, 1]))
    (tmp_path / "s.toml").write_text(SETTINGS.replace('sequences = ["t1ce", "flair"]', ""))
    train = ["train", table, "--settings", tmp_path / "s.toml", "--click-steps", "0", "--output"]
    assert "ADC in the input is not used" in prepablation(*train, tmp_path / "without", "--steps", "1").err
    assert prepablation(*train, tmp_path / "with", "--sequences", "flair", "ADC").status == 0

    last, segment = table.parent / "4", ["segment", "--case=e", "--model", tmp_path / "with", "--output"]
    ways = {"folder": [last], "options": [f"--flair={last / 'flair.nii'}", f"--image=adc={last / 'adc.nii'}"]}
    for name, given in ways.items():
        assert prepablation(*segment, tmp_path / name, *given).status == 0
        found, true = voxels_of(tmp_path / name / "e/mask.nii.gz") > 0, voxels_of(last / "seg.nii") > 0
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.7
        assert list(json.loads((tmp_path / name / "e/result.json").read_text())["inputs"]) == ["flair", "adc"]
    assert "--image adc=FILE" in prepablation(*segment, tmp_path / "o", ways["options"][0]).err
    assert "and no FLAR" in prepablation(*segment, tmp_path / "o", last, "--sequences", "flar").err
    unused = prepablation("segment", last, "--model", tmp_path / "without", "--output", tmp_path / "o", "--mask-only")
    assert "ADC in the input is not used" in unused.err


@pytest.mark.parametrize("named", [("t2", "flair", "adc", "swi"), ("t1", "t1ce", "t2", "flair", "adc", "swi")])
def test_the_glioma_model_keeps_its_coarse_answers_when_it_gains_sequences(named):
    start = open_model("glioma")

    def first_network(**given):
        settings = Settings(start={"model": "glioma"}, **given)
        card = card_for(settings, start, sequences_of(settings, start, {*Sequence, ADC, SWI}), GLIOMA)
        plan = Plan(card, settings.optimisation.completed(card.network, "all"), [], [], start)
        return plan.trainer(torch.device("cpu")).network.eval(), card.sequences

    images = dict(zip(named, torch.randn(6, 32, 32, 32, generator=torch.Generator().manual_seed(0)), strict=False))
    with torch.no_grad():
        before, after = (
            network.locate(torch.stack([images.get(s, torch.zeros(32, 32, 32)) for s in sequences])[None])[:, :3]
            for network, sequences in (first_network(), first_network(sequences=named))
        )
    assert torch.allclose(after, before, atol=1e-3)
    with pytest.raises(InputError, match="can't learn to use ADC, SWI"):
        sequences_of(Settings(start={"model": "glioma", "layers": "last"}, sequences=named), start, {ADC, SWI})
    with pytest.raises(InputError, match="No case has SWI"):
        sequences_of(Settings(start={"model": "glioma"}, sequences=named), start, {*Sequence, ADC})
