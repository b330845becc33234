"""A network's loss on batches of patches. A batch depends only on the seed and its number."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.card import Card, GradeAsInput
from SlicerPrepAblation.models.grading import grade_sign, with_grade
from SlicerPrepAblation.networks.network import SURELY_NOT, Network
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.training.augmentation import augment, drop_sequences, happens
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.losses import LOSSES
from SlicerPrepAblation.training.patches import Patch, draw_lesion, draw_patch
from SlicerPrepAblation.training.settings import Augmentation, Optimisation
from SlicerPrepAblation.training.tumours import fade_enhancement, flatten, graft

# So that a network with the grade as an input also works without one.
HIDDEN_GRADE_SHARE = 0.25


@dataclass(frozen=True)
class Batches:
    examples: list[Example]
    card: Card
    settings: Optimisation
    device: torch.device

    def plain(self, examples: list[Example]) -> "Batches":
        """Batches of other cases, without augmentation."""
        return replace(
            self, examples=examples, settings=self.settings.model_copy(update={"augmentation": Augmentation()})
        )

    def loss(self, network: Network, number: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Each output counts half as much as the one before it."""
        patches = self._draw(number)
        images, regions = (
            [
                self._stacked([getattr(view, part) for view in views])
                for views in zip(*(p.views for p in patches), strict=True)
            ]
            for part in ("images", "regions")
        )
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            if isinstance(network, ZoomNet):
                features = network.locate(images[0])
                windows = self._stacked([own[:, *p.window] for own, p in zip(features, patches, strict=True)])
                outputs = [features[:, : network.regions], network.refine(images[1], windows)]
            else:
                outputs = network.training_logits(images[0])
                margin = (regions[0].shape[2] - outputs[0].shape[2]) // 2
                regions = [regions[0].narrow(2, margin, outputs[0].shape[2])] * len(outputs)
        unassessable, losses = self._unassessable(images[0]), []
        for depth, (logits, drawn) in enumerate(zip(outputs, regions, strict=True)):
            truth = drawn.contiguous().flatten(2)
            skipped = unassessable | truth.isnan()
            asked = logits.float().contiguous().flatten(2).masked_fill(skipped, SURELY_NOT)
            losses.append(LOSSES[self.settings.loss](asked, truth.masked_fill(skipped, 0)) / 2**depth)
        return torch.stack(losses).sum()

    @functools.cached_property
    def _pool(self) -> list[Example]:
        """What patches are drawn from. Among outlines of the whole tumour, a full mask is drawn twice as often."""
        full = [example for example in self.examples if example.record.regions == self.card.regions]
        return self.examples + full * (len(full) < len(self.examples))

    def _draw(self, number: int) -> list[Patch]:
        rng = np.random.default_rng([self.settings.seed, number])
        chosen = [self._pool[index] for index in rng.integers(len(self._pool), size=self.settings.batch or 1)]
        patches = [draw_patch(example, self.card.network, self.settings, rng) for example in chosen]
        for patch, example in zip(patches, chosen, strict=True):
            self._augment(self._with_every_region(patch), rng)
            if isinstance(self.card.grading, GradeAsInput):
                sign = grade_sign(example.grade if rng.random() > HIDDEN_GRADE_SHARE else None)
                for view in patch.views:
                    view.images = with_grade(view.images[None], sign)[0]
        return patches

    def _with_every_region(self, patch: Patch) -> Patch:
        """Where only the whole tumour was drawn, its parts are unknown (NaN).

        They are so outside it too: being told only where the core is not would teach a network to find less of it.
        """
        for view in patch.views:
            undrawn = len(self.card.regions) - len(view.regions)
            view.regions = torch.cat([view.regions, *[torch.full_like(view.regions, torch.nan)] * undrawn])
        return patch

    def _augment(self, patch: Patch, rng: np.random.Generator) -> None:
        augmentation, sequences = self.settings.augmentation, self.card.sequences
        if happens(augmentation.grafted_share, rng):
            donor = draw_lesion(self.examples[rng.integers(len(self.examples))], patch, augmentation, rng)
            graft(patch, self._with_every_region(donor))
        if happens(augmentation.flattened_share, rng):
            flatten(patch, rng)
        can_fade = self.card.scheme == GLIOMA and {Sequence.T1, Sequence.T1CE} <= set(sequences)
        if can_fade and happens(augmentation.faded_share, rng):
            fade_enhancement(patch, sequences.index(Sequence.T1), sequences.index(Sequence.T1CE), rng)
        augment(patch, augmentation, rng)
        drop_sequences(patch, self.card, augmentation, rng)

    def _unassessable(self, images: Tensor) -> Tensor:
        """[patch, region, 1]: enhancing tumour, where the T1CE is missing. No answer is asked for there."""
        unassessable = torch.zeros(len(images), len(self.card.regions), 1, dtype=torch.bool, device=self.device)
        if self.card.needs_one_of and self.card.scheme == GLIOMA and Sequence.T1CE in self.card.sequences:
            unassessable[:, -1, 0] = ~images[:, self.card.sequences.index(Sequence.T1CE)].flatten(1).any(dim=1)
        return unassessable

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        return torch.stack(tensors).to(self.device, memory_format=torch.channels_last_3d)
