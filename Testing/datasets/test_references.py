import numpy as np
import pytest
import SimpleITK as sitk
from support.images import SHAPE, noise, oblique_affine, save_nifti

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.io.mask_formats.stamps import Stamp, stamps_in

GRID = Grid.from_affine(SHAPE, oblique_affine())
LABELS = (noise().T % 4).astype(np.uint8)


@pytest.mark.parametrize(
    ("convention", "whole", "core", "enhancing", "ignored"),
    [
        ("brats2021", [1, 2, 4], [1, 4], [4], []),
        ("BraTS 2023", [1, 2, 3], [1, 3], [3], []),
        ("brats2024", [1, 2, 3], [1, 3], [3], [4]),
        ("decathlon", [1, 2, 3], [2, 3], [3], []),
        ("10=Edema, 20=necrotic core; 300: ET 7=ignore", [10, 20, 300], [20, 300], [300], [7]),
    ],
)
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_each_convention_gives_its_published_regions(tmp_path, convention, whole, core, enhancing, ignored, dtype):
    values = np.random.default_rng(0).choice([0, *whole, *ignored], SHAPE)
    regions = read_mask(save_nifti(tmp_path / "seg.nii", values.astype(dtype)), convention).regions()
    for region, members in {"WT": whole, "TC": core, "ET": enhancing}.items():
        assert np.array_equal(regions[region].T, np.isin(values, members))


def test_a_mask_of_ones_needs_no_convention(tmp_path):
    assert read_mask(save_nifti(tmp_path / "seg.nii", noise() % 2)).scheme == LESIONS


@pytest.mark.parametrize(
    ("values", "convention", "cause"),
    [
        (noise() % 4, "", "labels 1, 2, 3, which mean different things"),
        (noise() % 4, "brats2021", "label 3, which the convention 'brats2021' doesn't have"),
        (noise() % 5, "brats2023", "label 4"),
        (noise() % 4 / np.float32(2), "brats2023", "fractions"),
        (noise() % 4, "brats", "not a label convention"),
        (noise() % 4, "1=oedema 1=enhancing", "not a label convention"),
        (noise() % 4, "1=cyst", "'cyst' is none of"),
        (noise() % 4, "1=lesion 2=oedema", "mixes"),
    ],
)
def test_labels_are_never_guessed(tmp_path, values, convention, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(save_nifti(tmp_path / "seg.nii", values), convention)


def test_slicer_reads_our_segmentation_and_we_read_what_it_saves(tmp_path, as_slicer_reads):
    stamp = Stamp(tuple(Sequence), "5a" * 24)
    write_seg_nrrd(Mask(LABELS, GRID, GLIOMA), tmp_path / "a.seg.nrrd", stamp=stamp.text)

    (segments,) = as_slicer_reads(tmp_path / "a.seg.nrrd")

    assert segments == [
        {"name": "Necrosis or non-enhancing core", "colour": [86, 180, 233], "type": "6574001"},
        {"name": "Oedema", "colour": [240, 228, 66], "type": "79654002"},
        {"name": "Enhancing tumour", "colour": [230, 75, 53], "type": "C113842"},
    ]
    assert np.array_equal(read_mask(tmp_path / "a.resaved.seg.nrrd").on(GRID).labels, LABELS)
    assert stamps_in(tmp_path / "a.resaved.seg.nrrd") == [stamp]


def save_segments(path, layers, segments):
    image = sitk.Compose([GRID.image(layer) for layer in layers]) if len(layers) > 1 else GRID.image(layers[0])
    for index, (name, layer, value) in enumerate(segments):
        for key, text in {"ID": index, "Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path)
    return path


def test_segment_names_outrank_their_numbers(tmp_path):
    renumbered = np.take([0, 3, 1, 2], LABELS).astype(np.uint8)
    path = save_segments(tmp_path / "a.seg.nrrd", [renumbered], [("edema", 0, 1), ("ET", 0, 2), ("Necrosis", 0, 3)])
    assert np.array_equal(read_mask(path, "brats2023").labels, LABELS)


def test_nested_regions_in_layers_become_disjoint_segments(tmp_path):
    layers = [LABELS == 3, LABELS > 0, np.isin(LABELS, (1, 3))]
    path = save_segments(tmp_path / "a.seg.nrrd", layers, [("ET", 0, 1), ("Whole tumor", 1, 1), ("TC", 2, 1)])
    assert np.array_equal(read_mask(path).labels, LABELS)


def test_unnamed_segments_need_a_convention(tmp_path):
    path = save_segments(tmp_path / "a.seg.nrrd", [LABELS], [(f"Segment_{n}", 0, n) for n in (1, 2, 3)])
    assert np.array_equal(read_mask(path, "brats2023").labels, LABELS)
    with pytest.raises(InputError, match="not clear what its segment number 1 is"):
        read_mask(path)


def test_regions_that_a_reference_leaves_out_are_not_invented(tmp_path):
    whole = save_segments(tmp_path / "a.seg.nrrd", [LABELS > 0], [("Whole tumor", 0, 1)])
    assert read_mask(whole, as_reference=True).scheme == LESIONS
    for segments in ([("Enhancing tumor", 0, 3)], [("WT", 0, 2), ("ET", 0, 3)]):
        with pytest.raises(InputError, match="only some of the regions"):
            read_mask(save_segments(tmp_path / "b.seg.nrrd", [LABELS], segments), as_reference=True)


@pytest.mark.parametrize(
    ("members", "convention"),
    [
        ([(1, 2, 3), (1, 3), (3,)], ""),
        ([(1, 3), (1, 2, 3), (3,)], "brats2021"),
        ([(1,), (2,), (3,)], "brats2021"),
        ([(0,), (2,), (1,), (3,)], "decathlon"),
        ([(0,), (1,), (2,), (), (3,)], "brats2021"),
        ([(3,), (2,), (1,)], "1=ET 2=oedema 3=necrosis"),
    ],
)
def test_a_mask_may_have_a_volume_for_each_label_or_region(tmp_path, members, convention):
    stack = np.stack([np.isin(LABELS.T, values) for values in members], -1).astype(np.float32)
    path = save_nifti(tmp_path / "a.nii", stack)
    assert np.array_equal(read_mask(path, convention).labels, LABELS)
    assert np.array_equal(read_mask(tmp_path / "a.nii#1", "binary").labels, stack[..., 1].T)


@pytest.mark.parametrize(("members", "convention"), [([1, 2, 3], ""), ([1, 9, 9], "brats2023"), ([1, 2], "brats2023")])
def test_the_volumes_of_a_mask_are_never_guessed(tmp_path, members, convention):
    path = save_nifti(tmp_path / "a.nii", np.stack([value == LABELS.T for value in members], -1).astype(np.uint8))
    with pytest.raises(InputError, match="add #0"):
        read_mask(path, convention)


def test_a_cavity_is_a_segment_outside_the_tumour_and_survives_in_a_segmentation_file(tmp_path):
    values = (noise() % 5).astype(np.uint8)
    write_seg_nrrd(read_mask(save_nifti(tmp_path / "a.nii", values), "brats2024"), tmp_path / "a.seg.nrrd")
    mask = read_mask(tmp_path / "a.seg.nrrd")
    assert np.array_equal(mask.labels, values.T)
    assert np.array_equal(mask.regions()["RC"], values.T == 4)
    assert np.array_equal(mask.regions()["WT"], np.isin(values.T, [1, 2, 3]))


def test_an_ignored_label_is_told_of_and_survives_in_a_segmentation_file(tmp_path):
    values = (noise() % 3).astype(np.uint8)
    write_seg_nrrd(read_mask(save_nifti(tmp_path / "a.nii", values), "1=lesion 2=ignore"), tmp_path / "a.seg.nrrd")
    mask = read_mask(tmp_path / "a.seg.nrrd")
    assert np.array_equal(mask.labels + 2 * mask.ignored, values.T)
    assert f"{np.sum(values == 2) * 0.02:.3g} mL of an ignored label" in mask.warnings[0]


@pytest.mark.parametrize(
    ("highest", "sequences", "name"),
    [
        (3, ["t1ce", "flair"], "Oedema"),
        (2, ["t1ce", "flair"], "Non-enhancing tumour and oedema"),
        (2, ["t1", "flair"], "FLAIR abnormality"),
        (2, ["t2"], "T2 abnormality"),
    ],
)
def test_a_mass_is_named_for_what_the_scans_show_and_the_names_read_back(highest, sequences, name):
    segments = Mask(LABELS.clip(max=highest), GRID, GLIOMA).segments(sequences)
    assert segments[1].name == name
    assert [segment_called(segment.name) for segment in segments] == list(GLIOMA.segments)
