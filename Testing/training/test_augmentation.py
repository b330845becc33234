import collections

import numpy as np
import pytest
import torch

from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.training.augmentation import augment, drop_sequences
from SlicerPrepAblation.training.patches import Patch, View
from SlicerPrepAblation.training.settings import Augmentation
from SlicerPrepAblation.training.tumours import fade_enhancement, flatten, graft

T1, T1CE, T2, FLAIR = range(4)
CARD = Card(
    sequences=["t1", "t1ce", "t2", "flair"],
    needs_one_of=["t2", "flair"],
    regions=["WT", "TC", "ET"],
    recipe="stripped",
    network="zoomnet",
)


def patch_with_tumour(start, brightness=3.0):
    """Brain of value 0.5 in all but the first four slices, with a tumour that enhances throughout."""
    images, regions = torch.full((4, 16, 16, 16), 0.5), torch.zeros(3, 16, 16, 16)
    regions[:, start : start + 4, 6:10, 6:10] = 1
    images[T1CE][regions[2] > 0] = brightness
    images[:, :4] = 0
    return Patch((View(images, regions, [torch.arange(16.0)] * 3),))


def test_a_grafted_lesion_brings_its_labels_and_stays_inside_the_brain():
    patch = patch_with_tumour(12)
    graft(patch, patch_with_tumour(2, brightness=5))
    (view,) = patch.views
    assert view.images[T1CE, :, 7, 7].tolist() == [0] * 4 + [5] * 2 + [0.5] * 6 + [3] * 4
    assert torch.equal(view.regions[2] > 0, view.images[T1CE] > 1)


def test_a_tumour_is_labelled_enhancing_only_while_it_enhances_and_always_stays_core():
    seen = set()
    for seed in range(20):
        (view,) = (patch := patch_with_tumour(8)).views
        fade_enhancement(patch, T1, T1CE, 0, 2, np.random.default_rng(seed))
        brightness, enhances = view.images[T1CE, 9, 7, 7], bool(view.regions[2].any())
        assert 1 < brightness < 3 if enhances else brightness <= 0.5
        assert view.regions[1].sum() == 64
        seen.add(enhances)
    assert seen == {True, False}


@pytest.mark.parametrize(("lacking", "subsets"), [([], 12), ([T2], 4)])
def test_every_subset_that_the_model_accepts_is_trained_on_and_no_other(lacking, subsets):
    counts = collections.Counter()
    for seed in range(400):
        (view,) = (patch := patch_with_tumour(8)).views
        view.images[lacking] = 0
        drop_sequences(patch, CARD, Augmentation(), np.random.default_rng(seed))
        counts[tuple(np.flatnonzero(view.images.flatten(1).any(dim=1)))] += 1
    assert len(counts) == subsets
    assert all({T2, FLAIR} & set(subset) for subset in counts)


def test_a_sequence_is_kept_alone_in_its_share_of_the_patches_that_have_it():
    augmentation, kept = Augmentation(subset_share=0, alone_shares={"t1ce": 0.25}), collections.Counter()
    for seed in range(400):
        (view,) = (patch := patch_with_tumour(8)).views
        view.images[T1CE] *= seed % 2
        drop_sequences(patch, CARD, augmentation, np.random.default_rng(seed))
        kept[tuple(np.flatnonzero(view.images.flatten(1).any(dim=1)))] += 1
    assert kept[T1, T2, FLAIR] == kept[T1CE,] + kept[T1, T1CE, T2, FLAIR] == 200
    assert 35 < kept[T1CE,] < 65


@pytest.mark.parametrize("seed", range(8))
def test_a_missing_sequence_stays_blank_and_no_label_lies_outside_the_brain(seed):
    (view,) = (patch := patch_with_tumour(4)).views
    view.images[T1] = 0
    augment(patch, Augmentation(scanner=True, stripping_share=1), np.random.default_rng(seed))
    assert not view.images[T1].any()
    assert view.images[FLAIR][view.regions[0] > 0].all()


def test_flattening_lowers_a_lesions_contrast_and_leaves_its_labels_and_the_background():
    patch = patch_with_tumour(8)
    flatten(patch, np.random.default_rng(0))
    (view,), (before,) = patch.views, patch_with_tumour(8).views
    assert 0.3 * 3 < view.images[T1CE, 9, 7, 7] < 0.8 * 3
    assert torch.equal(view.regions, before.regions)
    assert not view.images[:, :4].any()
