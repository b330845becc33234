"""Training a click network. It corrects each simulated mask several times, so it also meets its own mistakes."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.core.grid import Box
from SlicerPrepAblation.inference.guidance import Point, bell, box_axes, guidance, half_axes, halved
from SlicerPrepAblation.models.network_specs import CubeSpec
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.training import mistakes
from SlicerPrepAblation.training.batches import Batch, Batches
from SlicerPrepAblation.training.loop import Trainer
from SlicerPrepAblation.training.patches import Patch, View, draw_lesion, draw_patch

CLOSE_UP = 24
# The masks that are being corrected fill so many batches, so that successive steps see different ones.
BATCHES_IN_TURN = 4
GOES_ON_SHARE = 0.7
ON_LESION_SHARE = 0.85
# The loss counts most within this share of the window's side from the click, for one mass and for many lesions.
FOCUS_SHARE = {False: 0.14, True: 0.09}
# How much the close-up's loss counts beside the wide view's, likewise.
CLOSE_UP_WEIGHT = {False: 0.5, True: 1.5}
NORMALISATION_MOMENTUM = 0.02


@dataclass
class _Session:
    """One window, the mask that is being corrected in it, and the clicks so far. `known` is false for each region
    that the case's mask does not tell."""

    images: np.ndarray
    half_images: np.ndarray
    task: mistakes.Task
    known: np.ndarray
    points: list[Point]


@dataclass(frozen=True)
class ClickBatches(Batches):
    """Batches of masks with a new click on each, in windows of `side` voxels.

    The mistakes begin as those of `segmenting` if it is given, and otherwise as changes to the reference mask.
    """

    side: int = 80
    segmenting: ZoomNet | None = None
    _sessions: dict[int, _Session] = field(default_factory=dict)
    _drawn: list[tuple[int, Box]] = field(default_factory=list)

    def draw(self, number: int) -> Batch:
        """Draw the next batch. The `regions` of each view are followed by the weights of its voxels."""
        rng, size = np.random.default_rng([self.settings.seed, number]), self.settings.batch or 1
        slots = range(number % BATCHES_IN_TURN * size, (number % BATCHES_IN_TURN + 1) * size)
        self._drawn.clear()
        samples = []
        for slot in slots:
            session = self._clicked(slot, rng)
            middle = session.points[-1].voxel + rng.normal(0, self.side / 16, 3)
            corner = 2 * np.round((middle - CLOSE_UP / 2) / 2).astype(int).clip(0, (self.side - CLOSE_UP) // 2)
            box = tuple(slice(start, start + CLOSE_UP) for start in corner.tolist())
            self._drawn.append((slot, box))
            samples.append(self._views(session, box))
        wide, close, wide_truth, close_truth = (
            self._stacked([torch.from_numpy(one) for one in kind]) for kind in zip(*samples, strict=True)
        )
        windows = [tuple(slice(side.start // 2, side.stop // 2) for side in box) for _, box in self._drawn]
        return Batch([wide, close], [wide_truth, close_truth], windows)

    def take_answers(self, coarse: Tensor, fine: Tensor) -> None:
        """Change the masks of the last batch as the network's logits say, within reach of each click."""
        for (slot, box), wide, close in zip(
            self._drawn, *(one.float().cpu().numpy() for one in (coarse, fine)), strict=True
        ):
            session = self._sessions[slot]
            (mask, truth), index = session.task, session.points[-1].voxel
            rng = np.random.default_rng([self.settings.seed, slot, *index])
            if rng.random() > GOES_ON_SHARE:
                del self._sessions[slot]
                continue
            answer = mistakes.doubled(wide) > 0
            answer[:, *box] = close > 0
            whole = box_axes((slice(0, self.side),) * 3)
            changed = (bell(whole, index, self.side * rng.uniform(0.25, 0.5)) > 0.6) & session.known
            mask = (answer & changed) | (mask & ~changed)
            session.task = mistakes.Task(mistakes.consistent(mask, self.card.scheme), truth)

    def _clicked(self, slot: int, rng: np.random.Generator) -> _Session:
        """Return a slot's session with one more click. One that has no mistake left is replaced."""
        for _ in range(100):
            session = self._sessions.get(slot) or self._new_session(rng)
            if point := mistakes.draw_click(session.task, self.card.scheme, rng):
                break
            self._sessions.pop(slot, None)
        else:  # Lesions of a voxel or two leave nothing to click on.
            index = np.full(3, self.side // 2)
            point = Point(index, session.task.truth[:, *index])
        session.points.append(point)
        self._sessions[slot] = session
        return session

    def _new_session(self, rng: np.random.Generator) -> _Session:
        example = self._pool[rng.integers(len(self._pool))]
        if rng.random() < ON_LESION_SHARE:
            like = Patch((View(torch.empty(0), torch.empty(0), [torch.arange(float(self.side)) - self.side // 2] * 3),))
            patch = draw_lesion(example, like, self.settings.augmentation, rng)
        else:
            patch = draw_patch(example, CubeSpec(patch=self.side), self.settings, rng)  # type: ignore[arg-type]
        self._augment(self._with_the_cards_regions(patch, example), rng)
        view = patch.views[0]
        known = ~view.regions.flatten(1)[:, 0].isnan().numpy()[:, None, None, None]
        images, truth = view.images.numpy(), view.regions.numpy() > 0.5
        half_images = halved(images)
        opinion = self._opinion(half_images) if self.segmenting else mistakes.logits_like(truth)
        present = [sequence for sequence, image in zip(self.card.sequences, half_images, strict=False) if image.any()]
        unseen = np.isin(self.card.regions, self.card.scheme.not_assessable(present) if self.card.needs_one_of else ())
        opinion[unseen], truth[unseen] = -np.inf, False
        opinion = opinion.clip(-30, 30)
        if not known.all():
            truth |= (mistakes.doubled(opinion) > 0) & ~known
        mask, truth = mistakes.draw_task(images, truth, opinion, self.card.scheme, rng)
        mask[unseen] = truth[unseen] = False
        if not known.all():  # No click may point at a region that nobody drew.
            mask = mistakes.consistent(np.where(known, mask, truth), self.card.scheme)
        return _Session(images, half_images, mistakes.Task(mask, truth), known, [])

    @torch.no_grad()
    def _opinion(self, half_images: np.ndarray) -> np.ndarray:
        assert self.segmenting
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.settings.precision == "bfloat16"):
            features = self.segmenting.locate(self._stacked([torch.from_numpy(half_images)]))
        return features[0, : len(self.card.regions)].float().cpu().contiguous().numpy()

    def _views(self, session: _Session, box: Box) -> tuple[np.ndarray, ...]:
        """Return the inputs of the wide view and of the close-up, and then their targets."""
        (mask, truth), points = session.task, session.points
        targets = []
        for regions, axes in ((halved(truth), half_axes(mask.shape[1:])), (truth[:, *box], box_axes(box))):
            focus = bell(axes, points[-1].voxel, FOCUS_SHARE[self.card.scheme.lists_lesions] * self.side)
            targets.append(np.concatenate([np.where(session.known, regions, np.float32(np.nan)), focus[None]]))
        wide = np.concatenate([session.half_images, guidance(mask, points)])
        return wide, np.concatenate([session.images[:, *box], guidance(mask, points, box)]), *targets


class ClickTrainer(Trainer):
    """Trains a `ClickNet` on `ClickBatches`. A resumed run starts with new masks, unlike an unbroken one."""

    batches: ClickBatches

    def __post_init__(self) -> None:
        super().__post_init__()
        for layer in self.network.modules():
            if isinstance(layer, torch.nn.BatchNorm3d):
                layer.momentum = NORMALISATION_MOMENTUM

    def _settle_normalisation(self, steps: int) -> None:
        """Keep the running statistics, which are slow enough, since batches depend on the answers to earlier ones."""

    def _loss(self, batch: Batch) -> Tensor:
        with torch.autocast(self.batches.device.type, self._type, enabled=self._type != torch.float32):
            (coarse, _), (fine, _) = self.network.training_outputs(batch.images, batch.windows)
        self.batches.take_answers(coarse.detach(), fine.detach())
        weight = CLOSE_UP_WEIGHT[self.batches.card.scheme.lists_lesions]
        return _focused_loss(coarse, batch.regions[0]) + weight * _focused_loss(fine, batch.regions[1])


def _focused_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Sum cross-entropy and each patch's soft Dice loss, once over the view and once weighted towards the click."""
    logits, target = logits.float().contiguous().flatten(2), target.contiguous().flatten(2)
    known = ~target[:, :-1, 0].isnan()
    truth, focus = target[:, :-1].nan_to_num(), target[:, -1]
    weights = torch.stack([torch.ones_like(focus), focus], dim=2)
    chance = logits.sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none") @ weights
    difference, total = (chance - truth).square() @ weights, (chance.square() + truth.square()) @ weights
    losses = entropy / weights.sum(1, keepdim=True) + difference / (total + 10)
    return losses[known].mean()
