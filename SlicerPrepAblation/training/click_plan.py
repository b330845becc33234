"""What a model's click network is, which weights it starts from, and its training."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch

from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.models.card import Card, GradeAsInput
from SlicerPrepAblation.models.click_card import WINDOW_MULTIPLE, ClickCard, read_click_card
from SlicerPrepAblation.models.click_files import CLICK_WEIGHTS
from SlicerPrepAblation.models.click_weights import build_click_network, load_click_network
from SlicerPrepAblation.models.network_specs import ZoomNetSpec
from SlicerPrepAblation.networks.clicknet import ClickNet
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.preprocessing.recipe import Steps, has_step
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas
from SlicerPrepAblation.preprocessing.steps.resample import Resample, Resize
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.training.clicks import ClickBatches, ClickTrainer
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.settings import FINE_TUNING_RATE_SHARE, Optimisation

# The side of the window, and the windows in a batch, for a mask of one mass and for one of many lesions.
WINDOW_MM = {False: 80, True: 48}
BATCH = {False: 4, True: 8}
WINDOW_VOXELS = (32, 80)
LEARNING_RATE = 0.003


def click_recipe(recipe: Steps) -> Steps:
    """Return a model's recipe without any atlas: clicks are answered in the patient's space, and without its files."""
    in_place = () if has_step(recipe, Resample) or has_step(recipe, Resize) else (Resample(),)
    return tuple(own for step in recipe for own in (in_place if isinstance(step, Atlas) else (step,)))


def click_settings(steps: int, like: Optimisation, card: Card) -> Optimisation:
    """Return the settings of a click network's training, with the seed, precision and augmentation of `like`."""
    return Optimisation(
        steps=steps,
        batch=BATCH[card.scheme.lists_lesions],
        optimiser="muon",
        learning_rate=LEARNING_RATE,
        seed=like.seed,
        precision=like.precision,
    ).model_copy(update={"augmentation": like.augmentation})


@dataclass(frozen=True)
class ClickPlan:
    """The training of a click network for the model that has `card` and the trained network `segmenting`.

    It starts from the click network in the folder `earlier` if that has the same inputs and regions, else from
    `segmenting` if that is a ZoomNet, and else from random weights. `card` has the recipe of `click_recipe`.
    """

    card: Card
    segmenting: Network
    settings: Optimisation
    examples: list[Example]
    earlier: Path | None = None

    @property
    def click_card(self) -> ClickCard:
        """The card of the network that this plan makes, without the record of its training."""
        card, voxel_mm = self.card, min(self.examples[0].record.grid.spacing_mm)
        window = WINDOW_MULTIPLE * math.ceil(WINDOW_MM[card.scheme.lists_lesions] / voxel_mm / WINDOW_MULTIPLE - 0.01)
        return ClickCard(
            **{
                name: getattr(card, name) for name in ("sequences", "needs_one_of", "regions", "label_scheme", "recipe")
            },
            about=card.about,
            widths=(card.network if isinstance(card.network, ZoomNetSpec) else ZoomNetSpec()).widths,
            window=min(max(window, WINDOW_VOXELS[0]), WINDOW_VOXELS[1]),
        )

    @property
    def earlier_card(self) -> ClickCard | None:
        """The card of the click network in `earlier`, if training goes on from that one."""
        if self.earlier is None or not (self.earlier / CLICK_WEIGHTS).is_file():
            return None
        own, other = self.click_card, read_click_card(self.earlier)
        shared = ("sequences", "channels", "scheme", "widths")
        return other if all(getattr(own, name) == getattr(other, name) for name in shared) else None

    def train(self, checkpoints: Path, device: torch.device, on_progress: OnProgress) -> ClickNet:
        """Train or resume, and return the network."""
        card, settings = self.click_card, self.settings
        takes_grade = isinstance(self.card.grading, GradeAsInput)
        segmenting = self.segmenting if isinstance(self.segmenting, ZoomNet) and not takes_grade else None
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            network = (
                load_click_network(self.earlier) if self.earlier and self.earlier_card else build_click_network(card)
            )
        if self.earlier_card:
            settings = settings.model_copy(update={"learning_rate": LEARNING_RATE * FINE_TUNING_RATE_SHARE})
        elif segmenting:
            network.start_from(segmenting)
        opinion = segmenting.for_inference() if segmenting else None
        batches = ClickBatches(self.examples, self.card, settings, device, card.window, opinion)
        design = [card.model_dump(mode="json"), settings.model_dump(mode="json"), self.card.model_dump(mode="json")]
        key = digest([[example.folder.name for example in self.examples], design])[:32]
        ClickTrainer(network.to(device), batches).run(checkpoints / f"clicks-{key}.pt", on_progress, "Learning clicks")
        return network
