"""The optimisation loop."""

import copy
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress
from SlicerPrepAblation.models.building import working_type
from SlicerPrepAblation.models.network_specs import SliceSpec
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.storage.files import cached_file
from SlicerPrepAblation.training.batches import Batches
from SlicerPrepAblation.training.muon import Muon

CHECKPOINT_SECONDS = 30
WARM_UP_SHARE = 0.02
MAX_GRADIENT_NORM = 2.0
CHECKS_PER_RUN = 20
HELD_OUT_BATCHES = 16
SETTLING_STEPS = (10, 100)
_OPTIMISERS = {"muon": Muon, "adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}
_BATCH_NORMS = (torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


class Check(NamedTuple):
    """A point of the learning curve. `training_loss` is the mean since the one before."""

    step: int
    training_loss: float
    held_out_loss: float | None


def budget(batches: Batches) -> tuple[int, int]:
    """The number of steps, and the number between checks. An epoch has a patch for each case, or for each slice."""
    settings = batches.settings
    if settings.steps:
        return settings.steps, math.ceil(settings.steps / CHECKS_PER_RUN)
    by_slice = isinstance(batches.card.network, SliceSpec)
    patches = sum(example.record.grid.shape[0] if by_slice else 1 for example in batches.examples)
    epoch = math.ceil(patches / (settings.batch or 1))
    return (settings.epochs or 1) * epoch, epoch


@dataclass
class Trainer:
    """Trains `network` in place. With a `patience`, the `held_out` loss decides which step's weights are kept."""

    network: Network
    batches: Batches
    held_out: Batches | None = None
    last_layers_only: bool = False
    curve: list[Check] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = settings = self.batches.settings
        self.network.requires_grad_(not self.last_layers_only)
        for layer in self.network.last_layers():
            layer.requires_grad_(True)
        self._trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._optimiser = _OPTIMISERS[settings.optimiser](
            self._trained, weight_decay=settings.weight_decay, foreach=True
        )
        self._type = working_type(settings.precision, self.batches.device)
        # float16 has too small a range for gradients, unless the loss is scaled.
        self._scaler = torch.amp.GradScaler(self.batches.device.type) if self._type == torch.float16 else None
        self._step = 0
        self._losses: list[float] = []
        self._best: dict | None = None

    def run(self, checkpoint: Path, on_progress: OnProgress, task: str = "Training") -> None:
        """Go on from `checkpoint` if it exists. A resumed run equals an unbroken one."""
        if checkpoint.exists():
            self._load(checkpoint)
        steps, interval = budget(self.batches)
        saved = time.monotonic()
        while self._step < steps and not self._has_stalled():
            try:
                self._losses.append(self.step(self._step, steps))
            except torch.cuda.OutOfMemoryError as error:
                raise InputError("The GPU has too little memory. Lower optimisation.batch or network.patch.") from error
            self._step += 1
            detail = f"loss {np.mean(self._losses):.3f}"
            if self._step % interval == 0 or self._step == steps:
                self._check()
            if time.monotonic() - saved > CHECKPOINT_SECONDS or self._step == steps:
                self._save(checkpoint)
                saved = time.monotonic()
            on_progress(Progress(task, self._step, steps, detail))
        if self._best:
            self.network.load_state_dict(self._best)
        if not self.last_layers_only:
            self._settle_normalisation(int(np.clip(self._step // 20, *SETTLING_STEPS)))
        self.network.eval()

    def step(self, number: int, steps: int) -> float:
        """One update, which depends only on the seed, `number` and the state before it."""
        elapsed = (number + 0.5) / steps
        cosine = min(elapsed / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * elapsed)) / 2
        rate = (self.settings.learning_rate or 0) * (cosine if self.settings.schedule == "cosine" else 1)
        self._optimiser.param_groups[0]["lr"] = rate
        self.network.train(not self.last_layers_only)
        with torch.random.fork_rng([self.batches.device] if self.batches.device.type == "cuda" else []):
            torch.manual_seed(int(np.random.default_rng([self.settings.seed, number, 1]).integers(2**31)))  # Dropout.
            loss = self.batches.loss(self.network, number, self._type)
        self._optimiser.zero_grad()
        (self._scaler.scale(loss) if self._scaler else loss).backward()
        if self._scaler:
            self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._trained, MAX_GRADIENT_NORM)
        # A scaler skips the steps whose gradients overflow.
        if not loss.isfinite() or not (self._scaler or norm.isfinite()):
            raise InputError(f"Training diverged at step {number + 1}. Lower optimisation.learning_rate.")
        if self._scaler:
            self._scaler.step(self._optimiser)
            self._scaler.update()
        else:
            self._optimiser.step()
        return loss.item()

    @torch.no_grad()
    def _check(self) -> None:
        held_out_loss = None
        if self.held_out:
            self.network.eval()
            count = int(np.clip(budget(self.batches)[1], 2, HELD_OUT_BATCHES))
            held_out_loss = float(
                np.mean([self.held_out.loss(self.network, n, self._type).item() for n in range(count)])
            )
        self.curve.append(Check(self._step, float(np.mean(self._losses)), held_out_loss))
        self._losses = []
        if self.settings.patience and self._checks_since_best() == 0:
            self._best = copy.deepcopy(self.network.state_dict())

    def _checks_since_best(self) -> int:
        return len(self.curve) - 1 - int(np.argmin([check.held_out_loss or 0 for check in self.curve]))

    def _has_stalled(self) -> bool:
        return bool(self.settings.patience and self.curve and self._checks_since_best() >= self.settings.patience)

    @torch.no_grad()
    def _settle_normalisation(self, steps: int) -> None:
        """Average batch-norm statistics over many batches; the running ones reflect only the last few patients."""
        self.network.eval()
        norms = [module for module in self.network.modules() if isinstance(module, _BATCH_NORMS)]
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None
        for number in range(steps if norms else 0):
            self.batches.loss(self.network, number)

    def _save(self, checkpoint: Path) -> None:
        state = {
            "network": self.network.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler and self._scaler.state_dict(),
            "progress": [self._step, self._losses, [list(check) for check in self.curve], self._best],
        }
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with cached_file(checkpoint) as path, path.open("wb") as file:
            torch.save(state, file)

    def _load(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if self._scaler and state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._step, self._losses, curve, self._best = state["progress"]
        self.curve = [Check(*check) for check in curve]
