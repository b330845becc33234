"""Drawing batches of augmented patches. A batch depends only on the seed and its number."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from SlicerPrepAblation.core.label_schemes import ET, GLIOMA, WT
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.card import Card, GradeAsInput
from SlicerPrepAblation.models.grading import grade_sign, with_grade
from SlicerPrepAblation.training.augmentation import augment, drop_sequences, happens
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import lacks_only_separate_regions
from SlicerPrepAblation.training.patches import Patch, draw_lesion, draw_patch
from SlicerPrepAblation.training.settings import Augmentation, Optimisation
from SlicerPrepAblation.training.tumours import fade_enhancement, flatten, graft

# So that a network with the grade as an input also works without one.
HIDDEN_GRADE_SHARE = 0.25


class Batch(NamedTuple):
    """Patches, stacked for a network.

    Attributes:
        images, regions: For each view, a tensor [patch, channel, k, j, i]. NaN in `regions` means unknown.
        windows: For each patch, the voxels of its first view that a second one covers.
    """

    images: list[Tensor]
    regions: list[Tensor]
    windows: list[tuple[slice, ...]]


@dataclass(frozen=True)
class Batches:
    """The endless series of batches that `examples` give for the card's network."""

    examples: list[Example]
    card: Card
    settings: Optimisation
    device: torch.device

    def without_augmentation(self, examples: list[Example]) -> "Batches":
        """Return batches of other cases, as they are."""
        return replace(
            self, examples=examples, settings=self.settings.model_copy(update={"augmentation": Augmentation()})
        )

    def draw(self, number: int) -> Batch:
        """Draw the batch with that number."""
        rng = np.random.default_rng([self.settings.seed, number])
        chosen = [self._pool[index] for index in rng.integers(len(self._pool), size=self.settings.batch or 1)]
        patches = [draw_patch(example, self.card.network, self.settings, rng) for example in chosen]
        for patch, example in zip(patches, chosen, strict=True):
            self._augment(self._with_the_cards_regions(patch, example), rng)
            self._forget_unassessable(patch)
            if isinstance(self.card.grading, GradeAsInput):
                sign = grade_sign(example.grade if rng.random() > HIDDEN_GRADE_SHARE else None)
                for view in patch.views:
                    view.images = with_grade(view.images[None], sign)[0]
        by_view = list(zip(*(patch.views for patch in patches), strict=True))
        return Batch(
            [self._stacked([view.images for view in views]) for views in by_view],
            [self._stacked([view.regions for view in views]) for views in by_view],
            [patch.window for patch in patches],
        )

    @functools.cached_property
    def _pool(self) -> list[Example]:
        """What patches are drawn from. Among outlines of the whole tumour, a full mask is drawn twice as often."""
        full = [example for example in self.examples if not self._is_outline(example)]
        return [one for one in self.examples + full * (len(full) < len(self.examples)) for _ in range(one.weight)]

    def _is_outline(self, example: Example) -> bool:
        """Whether its mask is a binary one that stands for the whole tumour."""
        return example.record.regions[0] not in self.card.regions and self.card.regions[0] not in example.record.regions

    def _with_the_cards_regions(self, patch: Patch, example: Example) -> Patch:
        """Put a patch's regions in the card's order. One that its mask has no label for, such as a cavity, is empty.

        Where only the whole tumour was drawn, the other regions are unknown. They are so outside it too: being told
        only where the core is not would teach a network to find less of it.
        """
        is_outline, drawn = self._is_outline(example), example.record.regions
        unseen = self.card.not_assessable([Sequence.T1CE]) if example.is_only_core else ()
        for view in patch.views:
            own = dict(zip((WT, *drawn[1:]) if is_outline else drawn, view.regions, strict=True))
            own |= {region: own[region] * torch.nan for region in unseen if region in own}
            undrawn = view.regions[0] * (torch.nan if is_outline else 0)
            view.regions = torch.stack([own.get(region, undrawn) for region in self.card.regions])
        return patch

    def _augment(self, patch: Patch, rng: np.random.Generator) -> None:
        augmentation, sequences = self.settings.augmentation, self.card.sequences
        if happens(augmentation.grafted_share, rng):
            donor = self.examples[rng.integers(len(self.examples))]
            if not donor.record.is_partly_drawn:
                graft(patch, self._with_the_cards_regions(draw_lesion(donor, patch, augmentation, rng), donor))
        if happens(augmentation.flattened_share, rng):
            flatten(patch, rng)
        contrasts = (Sequence.T1, Sequence.T1CE)
        can_fade = lacks_only_separate_regions(GLIOMA, self.card.scheme) and set(contrasts) <= set(sequences)
        if can_fade and happens(augmentation.faded_share, rng):
            (t1, t1ce), (tumour, enhancing) = map(sequences.index, contrasts), map(self.card.regions.index, (WT, ET))
            fade_enhancement(patch, t1, t1ce, tumour, enhancing, rng)
        augment(patch, augmentation, rng)
        drop_sequences(patch, self.card, augmentation, rng)

    def _forget_unassessable(self, patch: Patch) -> None:
        """Make a region unknown if the patch lacks the sequence that shows it, as enhancing tumour without a T1CE."""
        sequences, images = self.card.sequences, patch.views[0].images
        for number, region in enumerate(self.card.scheme.regions if self.card.needs_one_of else ()):
            if region.needs in sequences and not images[sequences.index(region.needs)].any():
                for view in patch.views:
                    view.regions[number] = torch.nan

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        return torch.stack(tensors).to(self.device, memory_format=torch.channels_last_3d)
