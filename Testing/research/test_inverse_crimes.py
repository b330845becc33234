import h5py
import numpy as np
import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp
from support.images import save_nifti
from support.processed_images import resized, stored, untouched
from support.real_data import DATA, needs_data

from SlicerPrepAblation.research.inverse_crimes import dictionary, kspace, modl, sampling
from SlicerPrepAblation.research.inverse_crimes.subjects import Subject, read_subjects, split_subjects


def unit_rows(rng, count, length):
    rows = rng.standard_normal((count, length))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@given(st.integers(0, 99), st.integers(1, 6))
def test_matching_pursuit_equals_scikit_learns(seed, sparsity):
    rng = np.random.default_rng(seed)
    atoms, signals = unit_rows(rng, 30, 16), rng.standard_normal((7, 16))
    theirs = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=sparsity).T
    assert dictionary.matching_pursuit(atoms, signals, sparsity) == pytest.approx(theirs, abs=1e-3)


def test_k_svd_recovers_the_atoms_that_made_the_signals():
    rng = np.random.default_rng(0)
    truth = unit_rows(rng, 20, 16)
    signals = np.array([rng.standard_normal(2) @ truth[rng.choice(20, 2, replace=False)] for _ in range(1000)])
    atoms = unit_rows(rng, 20, 16)
    for _ in range(40):
        atoms = dictionary.ksvd_round(atoms, signals, 2)
    assert np.mean(np.abs(truth @ atoms.T).max(axis=1) > 0.99) >= 0.8


def test_modls_data_consistency_solves_the_normal_equations(monkeypatch):
    monkeypatch.setattr(modl, "UNROLLS", 1)
    network, rng = modl.Modl(), np.random.default_rng(0)
    mask = rng.random((9, 12)) < 0.4
    samples = (kspace.to_kspace(rng.random((9, 12))) * mask).astype(np.complex64)
    with torch.no_grad():
        prior, trust = (
            network._denoised(torch.tensor(kspace.to_image(samples))[None])[0].numpy(),
            network.log_trust.exp().item(),
        )
    found = network.reconstruct(samples, mask)
    left = kspace.to_image(mask * kspace.to_kspace(found)) + trust * found
    assert left == pytest.approx(kspace.to_image(samples) + trust * prior, abs=1e-5)


@pytest.mark.parametrize("pattern", ["2d", "columns"])
@pytest.mark.parametrize("acceleration", [2, 4, 8])
def test_masks_have_their_nominal_rate_and_padding_lowers_only_a_variable_densitys(pattern, acceleration):
    effective = {}
    for density in ("uniform", "weak", "strong"):
        mask = sampling.draw_mask((320, 640), pattern, density, acceleration, np.random.default_rng(0), draws=3)
        assert 1 / mask.mean() == pytest.approx(acceleration, rel=0.12)
        assert (mask == mask[0]).all() == (pattern == "columns")
        effective[density] = sampling.effective_acceleration(mask, (160, 320))
    assert effective["uniform"] == pytest.approx(acceleration, rel=0.25)
    assert effective["strong"] < effective["weak"] < effective["uniform"]


def test_padding_interpolates_each_coil_and_keeps_the_scale():
    coils = kspace.to_kspace(np.random.default_rng(0).standard_normal((3, 20, 30, 2)) @ [1, 1j])
    image, original = kspace.processed(coils, 2, None)
    assert image[::2, ::2] == pytest.approx(original, abs=1e-4)
    assert np.percentile(original, 98) == pytest.approx(1)


def test_modl_never_trains_on_a_scored_person_or_near_a_scored_slice():
    people = [Subject(name, [[(name, n)] for n in range(20)], is_raw=name == "b") for name in "abc"]
    division = split_subjects(people, needs_training=True)
    assert ({name for ((name, _),) in division.scored}, {name for ((name, _),) in division.training}) == (
        {"b"},
        {"a", "c"},
    )
    alone = split_subjects(people[:1], needs_training=True)
    assert min(n for ((_, n),) in alone.training) - max(n for ((_, n),) in alone.scored) > 3
    assert "beyond a gap" in alone.notices[0]


@needs_data
def test_processed_input_is_named_and_left_out_where_there_is_other():
    division = split_subjects(read_subjects([DATA / "spectra"]), needs_training=True)
    assert (len(division.scored), "zero-padded by 2.1 already, so it was left out" in division.notices[0]) == (1, True)
    assert "trained on magnitude images taken to be of other people" in division.notices[1]


@needs_data
def test_empty_lines_of_raw_kspace_are_named_and_a_copy_is_not_another_person(tmp_path):
    raw = np.load(DATA / "spectra" / "raw_kspace_t1.npy")
    for name, array in (
        ("padded", kspace.resized(raw, (256, 282))),
        ("partial", raw * (np.arange(256) > 60)),
        ("twice", raw),
    ):
        np.save(tmp_path / f"{name}.npy", array)
    found = [
        subject.processing for name in ("padded", "partial") for subject in read_subjects([tmp_path / f"{name}.npy"])
    ]
    assert found == ["zero-padded by 1.1", "acquired with partial Fourier"]
    assert len(read_subjects([tmp_path / "twice.npy", DATA / "spectra" / "raw_kspace_t1.npy"])) == 1


@needs_data
def test_each_method_beats_zero_filling_and_both_crimes_flatter_it(tmp_path, prepablation):
    raw = kspace.resized(np.load(DATA / "spectra" / "raw_kspace_t1.npy"), (96, 96))
    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file["kspace"] = np.stack([raw, 0.5j * raw], axis=1)
    save_nifti(tmp_path / "other.nii", stored(resized(untouched("dicom/ge_pd_oblique"), 96 / 256)).T, np.eye(4))
    options = ["--padding", 2, "--quality", 20, "--slices", 1, "--steps", 25, "--output", tmp_path / "out", "--json"]
    command = ["crimes", tmp_path / "raw.h5", tmp_path / "other.nii", *options]

    rows = pandas.DataFrame(prepablation(*command).rows).fillna(0)

    assert (rows.nrmse < rows.zero_filled_nrmse).all()
    for _, own in rows.query("density == 'strong'").groupby("method"):
        plain, padded, compressed = own.itertuples()
        assert padded.nrmse < 0.8 * plain.nrmse
        assert padded.effective_acceleration < 0.7 * plain.effective_acceleration
        assert compressed.honest_nrmse > max(plain.nrmse, compressed.nrmse)
        assert plain.honest_nrmse == pytest.approx(plain.nrmse, abs=1e-4)
    assert {path.name for path in (tmp_path / "out" / "figures").iterdir()} == {
        "padding.svg",
        "quality.svg",
        "examples.png",
    }
    assert pandas.DataFrame(prepablation(*command).rows).fillna(0).equals(rows)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((64, 64)), "it must be complex"),
        (np.fft.fft2(np.ones((64, 64))), "not near the middle"),
        (
            np.fft.fftshift(np.fft.fft2(np.random.default_rng(0).random((64, 64)))) * (np.arange(64) % 2 == 0),
            "undersampled",
        ),
        (np.ones((1, 20, 64), complex), "Give sides from 48"),
        (np.fft.fftshift(np.fft.fft2(np.random.default_rng(0).random((64, 64)))), "too few slices to train MoDL"),
    ],
)
def test_unusable_kspace_is_refused(tmp_path, prepablation, array, cause):
    np.save(tmp_path / "k.npy", array)
    run = prepablation("crimes", tmp_path / "k.npy", "--output", tmp_path / "out")
    assert (run.status, cause in run.err, (tmp_path / "out").exists()) == (2, True, False)
