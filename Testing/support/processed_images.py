"""Real scans with known processing. Arrays are [slice, y, x]."""

from io import BytesIO

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import signal

from SlicerPrepAblation.datasets.addresses import AddressResolver
from support.real_data import DATA

# Thresholds were set on these people. Each scan has the share of its band that is sure to have been acquired.
CALIBRATION = {
    "heads/ms_ljubljana_12/t1.nii.gz": 0.65,
    "heads/ms_ljubljana_12/flair.nii.gz": 0.55,
    "dicom/nema_enhanced_tumour_study#4": 0.9,
    "dicom/nema_enhanced_tumour_study#5": 0.7,
    "ms/clinical2d_1/flair.nii.gz": 0.6,
    "ms/clinical2d_2/flair.nii.gz": 0.5,
}
HELD_OUT = {
    "spectra/unpadded_t1.nii.gz": 1,
    "spectra/raw_kspace_t1.npy": 1,
    "dicom/ge_pd_oblique": 1,
    "heads/glioma_tcga_fg_6692/t1.nii.gz": 0.8,
    "heads/glioma_tcga_fg_6692/t2.nii.gz": 0.8,
    "ms/clinical2d_3/flair.nii.gz": 0.6,
    "ms/clinical2d_4/flair.nii.gz": 0.6,
    "ms/clinical2d_5/flair.nii.gz": 0.5,
}


def untouched(address, band=1, slices=8):
    """Some middle slices, cropped in k-space to inside their acquired band, on the scale of a scanner's integers."""
    if address.endswith(".npy"):
        voxels = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(np.load(DATA / address), (1, 2))), (1, 2))
    else:
        voxels = sitk.GetArrayFromImage(AddressResolver(DATA).source(address).read()).astype(float)
        voxels = np.moveaxis(voxels, np.argmin(voxels.shape), 0)
        voxels = voxels[max(len(voxels) - slices, 0) // 2 :][:slices]
    return resized(voxels * 1000 / np.abs(voxels).max(), band) if band < 1 else voxels * 1000 / np.abs(voxels).max()


def resized(voxels, *factors):
    """By cropping or zero-padding k-space, with one factor for both axes or one for each."""
    for axis, factor in zip((1, 2), factors * 2, strict=False):
        voxels = signal.resample(voxels, round(voxels.shape[axis] * factor), axis=axis)
    return voxels


def stored(voxels):
    return np.abs(voxels).round().astype(np.float32)


def through_jpeg(voxels, quality):
    slices = []
    for grey in (np.abs(voxels) * 255 / np.abs(voxels).max()).round().astype(np.uint8):
        Image.fromarray(grey).save(file := BytesIO(), "JPEG", quality=quality)
        slices.append(np.asarray(Image.open(file)))
    return np.array(slices, np.float32)
