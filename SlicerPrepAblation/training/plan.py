"""A training plan: everything that decides a model's weights, and the training that makes them."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import torch

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card, ModelPerGrade
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.network_specs import ZoomNetSpec
from SlicerPrepAblation.models.weights import Networks, load_networks
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.training.batches import Batches
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.loop import CurvePoint, Trainer, budget
from SlicerPrepAblation.training.settings import FINE_TUNING_RATE_SHARE, Optimisation

# A grade's network goes on from the one for all patients, for this share of the budget.
GRADE_BUDGET_SHARE = 0.25


@dataclass(frozen=True)
class Plan:
    """What a model is trained on, from which weights and with which settings.

    `held_out` gives the second learning curve; it affects the weights only with a `patience`.
    """

    card: Card
    settings: Optimisation
    examples: list[Example]
    held_out: list[Example]
    start: Model | None = None
    layers: Literal["all", "last"] = "all"

    @property
    def key(self) -> str:
        """A digest of the plan, which names its checkpoints and its model."""
        cases = [[[one.folder.name, one.grade] for one in group] for group in (self.examples, self.held_out)]
        design = self.card.model_dump(mode="json", include={"network", "grading", "needs_one_of"})
        if set(weights := [one.weight for one in self.examples]) != {1}:
            design["weights"] = weights
        if self.card.scheme not in (GLIOMA, LESIONS):  # Those two follow from the examples.
            design["labels"] = asdict(self.card.scheme)
        start = [self.start.fingerprint, self.layers] if self.start else None
        return digest([cases, design, self.settings.model_dump(mode="json"), start, __version__])[:32]

    def batches(self, device: torch.device) -> Batches:
        """Return the batches to learn from."""
        return Batches(self.examples, self.card, self.settings, device)

    def trainer(self, device: torch.device, network: Network | None = None) -> Trainer:
        """Return a trainer for `network`, or for the network that the plan starts from."""
        batches = self.batches(device)
        held_out = batches.without_augmentation(self.held_out) if self.held_out else None
        is_frozen = self.start is not None and self.layers == "last"
        return Trainer(network or self._first_network(device), batches, held_out, is_frozen, None in self._kept_regions)

    def train(
        self, checkpoints: Path, device: torch.device, on_progress: OnProgress
    ) -> tuple[Networks, list[CurvePoint]]:
        """Train or resume, and return the networks with the learning curve of the one for all patients."""
        trainer = self.trainer(device)
        trainer.run(checkpoints / f"{self.key}.pt", on_progress)
        networks: dict[Grade | None, Network] = {None: trainer.network}
        for grade in Grade if isinstance(self.card.grading, ModelPerGrade) else ():
            networks[grade] = build_network(self.card, device)
            networks[grade].load_state_dict(trainer.network.state_dict())
            own = self._for_grade(grade, budget(trainer.batches)[0]).trainer(device, networks[grade])
            own.run(checkpoints / f"{self.key}-{grade}.pt", on_progress, f"Training for {grade}")
        return networks, trainer.curve

    def _for_grade(self, grade: Grade, steps: int) -> "Plan":
        changes = {
            "steps": max(round(GRADE_BUDGET_SHARE * steps), 1),
            "patience": None,
            "learning_rate": (self.settings.learning_rate or 0) * (1 if self.start else FINE_TUNING_RATE_SHARE),
        }
        seen = self.examples + self.held_out * bool(self.settings.patience)
        examples = [example for example in seen if example.grade == grade]
        return replace(self, settings=self.settings.model_copy(update=changes), examples=examples, held_out=[])

    @property
    def _kept_regions(self) -> list[int | None]:
        """Each region's position in the starting model, or `None` if it is new. Empty if no region moves.

        If none is related to the model's, ZoomNet's go by position: a finder of some lesion is the best start.
        """
        if self.start is None:
            return []
        sources = matching_regions(self.card.scheme, self.start.card.scheme)
        earlier = list(range(len(self.start.card.regions)))
        if set(sources) == {None} and isinstance(self.card.network, ZoomNetSpec):
            sources = [number if number in earlier else None for number in range(len(sources))]
        return [] if set(sources) == {None} or sources == earlier else sources

    def _first_network(self, device: torch.device) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.settings.seed)
            network = build_network(self.card, device)
        if self.start is None:
            return network
        learnt, taken = load_networks(self.start, device)[None], self.start.card.sequences
        if self._kept_regions:
            learnt.rearrange_regions(self._kept_regions)
        # Layers still differ in shape only for unrelated regions or other sequences; those stay new.
        own = network.state_dict()
        network.load_state_dict(
            own | {name: t for name, t in learnt.state_dict().items() if t.shape == own[name].shape}
        )
        if self.card.sequences != taken:
            sources = [taken.index(sequence) if sequence in taken else None for sequence in self.card.sequences]
            if set(sources) == {None}:  # Without any input, nothing that it has learnt would be of use.
                sources[0] = taken.index(Sequence.FLAIR) if Sequence.FLAIR in taken else 0
            network.take_inputs_from(learnt, sources)
        return network


def matching_regions(scheme: LabelScheme, earlier: LabelScheme) -> list[int | None]:
    """For each region, the position of the one in `earlier` with the same segments or else the same key, if any."""
    by_segments = {frozenset(region.segments): number for number, region in enumerate(earlier.regions)}
    by_key = {region.key: number for number, region in enumerate(earlier.regions)}
    matches = [by_segments.get(frozenset(region.segments), by_key.get(region.key)) for region in scheme.regions]
    return [None if match in matches[:number] else match for number, match in enumerate(matches)]
