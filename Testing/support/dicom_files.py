"""Classic DICOM series written from scratch, with known voxels in known places."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from support.images import noise, oblique_affine

T1 = {"ScanningSequence": "SE", "RepetitionTime": 500, "EchoTime": 10}
T1CE = {**T1, "ContrastBolusAgent": "Gadovist"}
T2 = {"ScanningSequence": "SE", "RepetitionTime": 4500, "EchoTime": 100}
FLAIR = {"ScanningSequence": ["SE", "IR"], "RepetitionTime": 9000, "EchoTime": 110, "InversionTime": 2500}
PROTOCOLS = {"t1": T1, "t1ce": T1CE, "t2": T2, "flair": FLAIR}


def make_series(number=1, voxels=None, affine_ras=None, visit="a", **tags):
    """A data set for each slice of [i, j, k] voxels."""
    voxels = noise(number) if voxels is None else voxels
    to_lps = np.diag([-1, -1, 1, 1]) @ (oblique_affine() if affine_ras is None else affine_ras)
    spacing = np.linalg.norm(to_lps[:3, :3], axis=0)
    shared = {
        "SOPClassUID": uid.MRImageStorage,
        "SpecificCharacterSet": "ISO_IR 192",
        "Modality": "MR",
        "PatientName": "Quillfeather^Ottoline",
        "PatientBirthDate": "19610423",
        "PatientID": "P-1",
        "StudyDate": "20240102",
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[visit]),
        "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=[visit, "frame"]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[visit, str(number)]),
        "SeriesNumber": number,
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ImageOrientationPatient": [f"{x:.8f}" for x in (to_lps[:3, :2] / spacing[:2]).T.ravel()],
        "PixelSpacing": [f"{spacing[1]:.6f}", f"{spacing[0]:.6f}"],
        "SliceThickness": 1,
        **tags,
    }
    slices = []
    for k in range(voxels.shape[2]):
        one = Dataset()
        one.file_meta = FileMetaDataset()
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        one.set_pixel_data(np.ascontiguousarray(voxels[:, :, k].T), "MONOCHROME2", 16)
        one.update(shared)
        one.InstanceNumber = k + 1
        one.ImagePositionPatient = [f"{x:.5f}" for x in (to_lps @ [0, 0, k, 1])[:3]]
        slices.append(one)
    return slices


def save_series(folder, slices):
    """Write the slices without extensions, under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / one.SOPInstanceUID[-12:] for one in slices]
    for one, path in zip(slices, paths, strict=True):
        one.save_as(path, enforce_file_format=True)
    return paths


def save_study(folder, visit="a", **tags):
    for number, protocol in enumerate(PROTOCOLS.values(), 1):
        save_series(folder / f"SE{number}", make_series(number, visit=visit, **protocol, **tags))
