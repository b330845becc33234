import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from support.images import SHAPE, assert_is_ramp, noise, oblique_affine, ramp, save_nifti

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import ImageFile, read_transform, read_volumes, write_image, write_transform


def read_scan(path):
    return Case("a", {Sequence.T1: ImageFile(path)}).read([Sequence.T1])[Sequence.T1]


def save_with_forms(path, qform, qform_code, sform, sform_code):
    image = nibabel.Nifti1Image(noise(), None)
    image.set_qform(qform, qform_code)
    image.set_sform(sform, sform_code)
    image.to_filename(path)
    return path


def sheared(amount):
    affine = oblique_affine()
    affine[:3, 1] += amount * affine[:3, 0] * 2.5 / 2
    return affine


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SPL", "AIR"])
def test_every_format_and_orientation_keeps_each_voxel_in_its_place(tmp_path, suffix, orientation):
    path = tmp_path / "Müller 患者 v1.2" / f"scan{suffix}"
    original = sitk.ReadImage(save_nifti(path.with_name("original.nii")))
    sitk.WriteImage(sitk.DICOMOrient(original, orientation), path)

    image = read_scan(path)

    for index in [(0, 0, 0), (3, 17, 5), (19, 23, 11)]:
        position = original.TransformIndexToPhysicalPoint(index)
        assert image[image.TransformPhysicalPointToIndex(position)] == noise()[index]


def test_a_trailing_axis_of_length_one_is_dropped(tmp_path):
    image = read_scan(save_nifti(tmp_path / "a.nii.gz", noise()[..., None]))
    assert np.array_equal(sitk.GetArrayFromImage(image).T, noise())


def test_a_4d_file_needs_a_volume_number(tmp_path):
    path = save_nifti(tmp_path / "a.nii.gz", np.stack([noise(0), noise(1)], axis=-1))
    assert np.array_equal(sitk.GetArrayFromImage(ImageFile(path, 1).read()).T, noise(1))
    with pytest.raises(InputError, match="holds 2 volumes"):
        ImageFile(path).read()
    with pytest.raises(InputError, match="only the volumes #0 to #1"):
        ImageFile(path, 2).read()


def test_a_slight_shear_is_rounding_and_an_absurd_one_is_explained(tmp_path):
    grid = ImageFile(save_nifti(tmp_path / "slight.nii", affine=sheared(0.001))).grid()
    assert grid.ijk_to_ras == pytest.approx(sheared(0.001), abs=0.002)
    with pytest.raises(InputError, match=r"far from right angles.*0\.71"):
        ImageFile(save_nifti(tmp_path / "strong.nii", affine=sheared(1))).grid()


def test_a_registration_to_an_atlas_in_the_sform_does_not_change_volumes(tmp_path):
    path = save_with_forms(tmp_path / "a.nii", oblique_affine(), 1, np.diag([1.1, 1.2, 1.1, 1]) @ sheared(0.1), 4)
    assert ImageFile(path).grid().ijk_to_ras == pytest.approx(oblique_affine(), abs=1e-4)


@pytest.mark.parametrize(
    ("qform_code", "sform", "sform_code"),
    [
        (1, oblique_affine() + 10 * np.eye(4, k=3), 2),
        (1, np.diag([-1, 1, 1, 1]) @ oblique_affine(), 1),
        (0, oblique_affine(), 4),
        (1, sheared(0.21), 1),
    ],
)
def test_a_mask_is_stored_as_its_scan_is(tmp_path, qform_code, sform, sform_code):
    scan = ImageFile(save_with_forms(tmp_path / "scan.nii", oblique_affine(), qform_code, sform, sform_code))
    bright = scan.grid().image(read_volumes(scan.path)[0] > 700)

    write_image(bright, tmp_path / "mask.nii.gz", like=scan)

    mask, original = nibabel.load(tmp_path / "mask.nii.gz"), nibabel.load(scan.path)
    for form in (nibabel.Nifti1Image.get_qform, nibabel.Nifti1Image.get_sform):
        np.testing.assert_equal(form(mask, coded=True), form(original, coded=True))
    assert np.array_equal(mask.dataobj, noise() > 700)
    assert mask.get_data_dtype() == np.uint8


@pytest.mark.parametrize(
    ("name", "kind"), [("a.mgz", nibabel.MGHImage), ("a.mgh", nibabel.MGHImage), ("a.img", nibabel.Nifti1Pair)]
)
def test_mgh_files_and_nifti_pairs_are_read(tmp_path, name, kind):
    nibabel.save(kind(noise(), oblique_affine()), tmp_path / name)
    image = AddressResolver(tmp_path).source(name).read()
    assert Grid.of(image).ijk_to_ras == pytest.approx(oblique_affine(), abs=1e-4)
    assert np.array_equal(sitk.GetArrayFromImage(image).T, noise())


def test_analyze_and_mgh_files_without_an_orientation_are_refused(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(noise(), oblique_affine()), tmp_path / "a.hdr")
    stored = nibabel.MGHImage(noise(), oblique_affine()).to_bytes()
    (tmp_path / "a.mgh").write_bytes(stored[:28] + bytes(2) + stored[30:])
    for name in ("a.hdr", "a.mgh"):
        with pytest.raises(InputError, match="left and right are unknown"):
            read_scan(tmp_path / name)


def test_itk_is_given_only_ascii_paths_as_it_needs_on_windows(tmp_path, monkeypatch):
    (folder := tmp_path / "Müller 患者").mkdir()
    image = Grid.from_affine(SHAPE, oblique_affine()).image(noise().T)
    for suffix in (".mhd", ".nhdr"):
        sitk.WriteImage(image, folder / f"é{suffix}", useCompression=True)

    def as_on_windows(function):
        def call(*arguments, **options):
            if not all(str(one).isascii() for one in arguments if isinstance(one, str | type(folder))):
                raise RuntimeError("The file does not exist")
            return function(*arguments, **options)

        return call

    for name in ("ReadImage", "WriteImage", "ReadTransform", "WriteTransform"):
        monkeypatch.setattr(sitk, name, as_on_windows(getattr(sitk, name)))
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", as_on_windows(sitk.ImageFileReader.SetFileName))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("PUBLIC", str(tmp_path))

    for suffix in (".nii.gz", ".seg.nrrd"):
        write_image(image, folder / f"é{suffix}")
    for suffix in (".nii.gz", ".seg.nrrd", ".mhd", ".nhdr"):
        assert np.array_equal(sitk.GetArrayFromImage(read_scan(folder / f"é{suffix}")).T, noise())
    write_transform(sitk.TranslationTransform(3, (1, 2, 3)), folder / "é.h5")
    assert read_transform(folder / "é.h5").GetParameters() == (1, 2, 3)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_qform_and_sform_that_disagree_are_settled_as_slicer_settles_them(tmp_path, as_slicer_reads):
    paths = []
    for n, (shear, qform_code, sform_code) in enumerate(itertools.product([0, 0.001], [1, 2], [0, 1, 2, 4])):
        sform = sheared(shear)
        sform[0, 3] += 10
        paths.append(save_with_forms(tmp_path / f"{n}.nii", oblique_affine(), qform_code, sform, sform_code))

    shown = as_slicer_reads(*paths)

    assert {round(affine[0][3]) for affine in shown} == {-21, -11}
    for path, affine in zip(paths, shown, strict=True):
        assert ImageFile(path).grid().ijk_to_ras == pytest.approx(np.array(affine), abs=1e-3)


def test_a_header_without_orientation_is_refused(tmp_path):
    with pytest.raises(InputError, match="left and right are unknown"):
        read_scan(save_with_forms(tmp_path / "a.nii", oblique_affine(), 0, oblique_affine(), 0))


def test_metres_are_converted_if_declared_and_named_if_not(tmp_path):
    image = nibabel.Nifti1Image(noise(), np.diag([0.001, 0.001, 0.001, 1]) @ oblique_affine())
    image.to_filename(tmp_path / "silent.nii")
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "declared.nii")

    assert Grid.of(read_scan(tmp_path / "declared.nii")).ijk_to_ras == pytest.approx(oblique_affine(), abs=1e-4)
    with pytest.raises(InputError, match="seems to be in metres"):
        read_scan(tmp_path / "silent.nii")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.9])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    sitk.WriteImage(sitk.ReadImage(save_nifti(tmp_path / "whole.nii")), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"T1: cut.*truncated"):
        read_scan(path)


def test_a_damaged_gzip_stream_is_refused(tmp_path):
    plain = save_nifti(tmp_path / "whole.nii", noise(shape=(64, 64, 40))).read_bytes()
    packer = zlib.compressobj(wbits=31)
    invalid_block = b"\x07" * 100
    (tmp_path / "a.nii.gz").write_bytes(packer.compress(plain[:-999]) + packer.flush(zlib.Z_FULL_FLUSH) + invalid_block)
    with pytest.raises(InputError, match="truncated, damaged"):
        read_scan(tmp_path / "a.nii.gz")


def test_a_nan_background_and_stray_nans_become_zero(tmp_path):
    voxels = noise().astype(np.float32)
    voxels[:6], voxels[10, 10, 5], voxels[12, 3, 2] = np.nan, np.nan, np.inf
    read = sitk.GetArrayFromImage(read_scan(save_nifti(tmp_path / "a.nii", voxels))).T
    assert np.array_equal(read, np.nan_to_num(voxels, posinf=0))


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.full(SHAPE, 7, np.int16), "same value"),
        (np.full(SHAPE, np.nan, np.float32), "NaN"),
        (np.where(noise() < 300, np.nan, noise()).astype(np.float32), "NaN"),
        (np.where(noise() < 600, -1000, 35).astype(np.int16), "CT"),
        (noise().astype(np.complex64), "complex"),
        (noise()[:, :, :1], "too little of a brain"),
    ],
)
def test_voxels_that_are_no_mr_volume_are_refused(tmp_path, voxels, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(save_nifti(tmp_path / "a.nii", voxels))


@pytest.mark.parametrize(("shape", "spacing", "limit"), [((30000,) * 3, 0.01, "voxels"), ((300,) * 3, 10, "mm")])
def test_a_header_past_the_limits_is_refused_unread(tmp_path, shape, spacing, limit):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_qform(np.diag([spacing] * 3 + [1]), 1)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    (tmp_path / "a.mha").write_text(
        f"ObjectType = Image\nNDims = 3\nDimSize = {' '.join(map(str, shape))}\n"
        f"ElementSpacing = {spacing} {spacing} {spacing}\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    for name in ("a.nii.gz", "a.mha"):
        with pytest.raises(InputError, match=f"{limit}, past the limit"):
            read_scan(tmp_path / name)


def test_one_image_given_for_two_sequences_is_refused_even_as_a_turned_rescaled_copy(tmp_path):
    original = save_nifti(tmp_path / "a.nii")
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(original) * 3, "SAL"), tmp_path / "b.nrrd")
    for second in (original, tmp_path / "b.nrrd"):
        case = Case("a", {Sequence.T1: ImageFile(original), Sequence.T2: ImageFile(second)})
        with pytest.raises(InputError, match="T1 and T2 are the same image"):
            case.read(case.scans)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_sheared_image_is_read_with_each_value_in_its_place(tmp_path, suffix):
    affine, path = sheared(0.2), tmp_path / f"a{suffix}"
    affine[:3, 2] += 0.3 * affine[:3, 1]
    if suffix == ".nii":
        save_nifti(path, ramp(affine), affine)
    else:
        sitk.WriteImage(Grid.from_affine(SHAPE, np.diag([-1, -1, 1, 1]) @ affine).image(ramp(affine).T), path)
    assert_is_ramp(read_scan(path), affine)


def test_a_nrrd_without_a_space_is_refused(tmp_path):
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 20 24 12\nspacings: 3 3 3\nendian: little\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + noise().tobytes())
    with pytest.raises(InputError, match="left and right are unknown"):
        read_scan(tmp_path / "a.nrrd")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
@pytest.mark.parametrize("compress", [False, True])
def test_a_file_that_itk_cuts_short_without_a_word_is_noticed(tmp_path, monkeypatch, suffix, compress):
    image, write = ImageFile(save_nifti(tmp_path / "scan.nii")).read(), sitk.WriteImage

    def cut_short(image, name, **options):
        write(image, name, **options)
        os.truncate(name, Path(name).stat().st_size - 20)

    write_image(image, tmp_path / f"whole{suffix}", compress=compress)
    monkeypatch.setattr(sitk, "WriteImage", cut_short)
    with pytest.raises(OSError, match="could not be written whole"):
        write_image(image, tmp_path / f"short{suffix}", compress=compress)


def test_reading_nifti_does_not_import_pydicom_or_keep_it_from_dicom():
    script = "import sys, SlicerPrepAblation.io.volumes; assert 'pydicom' not in sys.modules; import pydicom"
    subprocess.run([sys.executable, "-c", script], check=True)
