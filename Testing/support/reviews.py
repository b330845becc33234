"""Masks to review, made from a cohort's references, and answers as the panel would store them."""

import csv
import json

import nibabel
import numpy as np

from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.research.reader_study.packet import Packet


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_changed_masks(cohort, folder, change):
    """`change` gets each reference's voxels and row number. The files differ from ours in every way they can."""
    folder.mkdir()
    for number, row in enumerate(rows_of(cohort)):
        image = nibabel.load(cohort.parent / row["seg"])
        changed = nibabel.Nifti1Image(change(np.asarray(image.dataobj), number).astype(np.int16), image.affine)
        changed.header["descrip"] = f"made by {folder.name}"
        changed.as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename(folder / f"{row['case']}.nii")
    return folder


def shifted(labels, by):
    return np.roll(labels, by, axis=0)


def items_by_name(key_folder):
    """Each mask's ID by (case, source)."""
    masks = json.loads((key_folder / "key.json").read_text())["masks"]
    return {(mask["case"], mask["source"]): name for name, mask in masks.items()}


def rate(key_folder, share, rater, ratings):
    packet, names = Packet.read(share), items_by_name(key_folder)
    for mask, rating in ratings.items():
        packet.add_answer(rater, names[mask], rating, "", 20)


def correct(key_folder, share, rater, mask, labels_file, seconds=30):
    with Packet.read(share).new_correction(rater, items_by_name(key_folder)[mask], seconds) as file:
        write_seg_nrrd(read_mask(labels_file), file)
