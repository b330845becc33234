import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageDraw
from skimage.draw import polygon
from support.dicom_files import T1CE, make_series, save_series
from support.dicom_readers import iod_errors, needs_dciodvfy, structure_voxels
from support.images import noise, oblique_affine
from support.real_data import DATA, NEMA, needs_data

from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.io.dicom.derived import Edition, SourceImages
from SlicerPrepAblation.io.mask_formats.contours import contours
from SlicerPrepAblation.io.mask_formats.rt_structure_set import write_structure_set

VALUES = {
    "Necrosis or non-enhancing core": [1],
    "Oedema": [2],
    "Enhancing tumour": [3],
    "Whole tumour": [1, 2, 3],
    "Tumour core": [1, 3],
}


def assert_all_readers_agree(inside):
    filled, rounded, area = np.zeros(inside.shape, int), Image.new("1", inside.shape[::-1]), 0
    for x, y in (one.T for one in contours(inside)):
        filled[polygon(y, x, inside.shape)] += 1
        ImageDraw.Draw(rounded).polygon(np.transpose([x, y]).round().ravel().tolist(), fill=1, outline=1)
        area += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert np.array_equal(filled, inside), "each centre lies in one polygon, so nesting decides nothing"
    assert np.array_equal(rounded, inside)
    assert area == pytest.approx(inside.sum(), rel=0.021)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)).filter(np.any))
def test_polygons_give_the_pixels_back_by_centre_by_rounding_and_by_area(inside):
    assert_all_readers_agree(inside)


def test_holes_and_islands_in_holes_are_kept():
    rings = np.abs(np.indices((15, 17)) - 7).max(axis=0) % 3 < 2
    for inside in (rings, *(noise(seed, (30, 40)) > 250 for seed in range(5))):
        assert_all_readers_agree(inside)


def written(folder, series, sequences=tuple(Sequence), highest=3):
    """Speckle, with single voxels and holes, in a corner of the first slices."""
    images = SourceImages(series)
    labels = np.zeros(images.grid.shape, np.uint8)
    labels[1:4, :18, :14] = noise(5, (3, 18, 14)) % (highest + 1)
    write_structure_set(Mask(labels, images.grid, GLIOMA), images, folder / "rt.dcm", sequences, Edition())
    return labels, structure_voxels(folder / "rt.dcm", images.grid.ijk_to_lps, labels.shape)


def synthetic_series(folder, slip=0.0):
    affine = oblique_affine()
    affine[:3, 2] += slip * affine[:3, 1]
    save_series(folder / "study", make_series(affine_ras=affine, **T1CE))
    return AddressResolver(folder).source("study")


@pytest.mark.parametrize("slip", [0, 0.7])
def test_oblique_thick_and_sheared_slices_give_the_same_voxels(tmp_path, slip):
    labels, found = written(tmp_path, series := synthetic_series(tmp_path, slip))

    assert list(found) == list(VALUES)
    assert all(np.array_equal(found[name], np.isin(labels, values)) for name, values in VALUES.items())
    headers = {one.SOPInstanceUID: one for one in (pydicom.dcmread(frame.path) for frame in series.frames)}
    for contour in pydicom.dcmread(tmp_path / "rt.dcm").ROIContourSequence[0].ContourSequence:
        image = headers[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        assert np.abs((np.reshape(contour.ContourData, (-1, 3)) - image.ImagePositionPatient) @ normal).max() < 1e-4


def test_without_a_t1ce_no_structure_claims_enhancement_or_repeats_a_name(tmp_path):
    _, found = written(tmp_path, synthetic_series(tmp_path), ["flair"], highest=2)
    assert list(found) == ["Tumour core", "FLAIR abnormality", "Whole tumour"]


@needs_dciodvfy
def test_an_empty_mask_gives_a_valid_set(tmp_path):
    _, found = written(tmp_path, synthetic_series(tmp_path), highest=0)
    assert not np.any(list(found.values()))
    assert iod_errors(tmp_path / "rt.dcm") == set()


@needs_data
@needs_dciodvfy
@pytest.mark.parametrize("address", [f"{NEMA.name}#9", "slabs/philips_enhanced"])
def test_a_contour_on_an_enhanced_series_names_its_frame(tmp_path, address):
    labels, found = written(tmp_path, series := AddressResolver(DATA / "dicom").source(address))

    assert np.array_equal(found["Whole tumour"], labels > 0)
    assert iod_errors(tmp_path / "rt.dcm") <= iod_errors(series.frames[0].path)
    frames = pydicom.dcmread(series.frames[0].path, stop_before_pixels=True).PerFrameFunctionalGroupsSequence
    for contour in pydicom.dcmread(tmp_path / "rt.dcm").ROIContourSequence[3].ContourSequence:
        frame = frames[contour.ContourImageSequence[0].ReferencedFrameNumber - 1]
        offset = np.subtract(contour.ContourData[:3], frame.PlanePositionSequence[0].ImagePositionPatient)
        assert abs(offset @ series.grid().axes[:, 2]) < 0.01
