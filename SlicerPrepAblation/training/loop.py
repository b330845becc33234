"""The optimisation loop, with its checkpoints, early stopping and learning curve."""

import copy
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress
from SlicerPrepAblation.models.building import compute_dtype
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.storage.atomic import cached_file
from SlicerPrepAblation.training.batches import Batch, Batches
from SlicerPrepAblation.training.losses import supervised_loss
from SlicerPrepAblation.training.muon import Muon
from SlicerPrepAblation.training.settings import FINE_TUNING_RATE_SHARE

CHECKPOINT_SECONDS = 30
WARM_UP_SHARE = 0.02
MAX_GRADIENT_NORM = 2.0
CHECKS_PER_RUN = 20
HELD_OUT_BATCHES = 16
SETTLING_STEPS = (10, 100)
# A new region's output starts from nothing, so the last layers then learn this much faster than the trained ones.
# If they alone are tuned, their default rate is the higher one already.
NEW_REGION_RATE_GAIN = 25
_OPTIMISERS = {"muon": Muon, "adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}
_BATCH_NORMS = (torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)


class CurvePoint(NamedTuple):
    """A point of the learning curve. `training_loss` is the mean since the one before."""

    step: int
    training_loss: float
    held_out_loss: float | None


def budget(batches: Batches) -> tuple[int, int]:
    """Return the number of steps, and the number between checks. An epoch has a patch for each case, or each slice."""
    settings = batches.settings
    if settings.steps:
        return settings.steps, math.ceil(settings.steps / CHECKS_PER_RUN)
    by_slice = bool(batches.card.network.PLANES)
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
    has_new_regions: bool = False
    curve: list[CurvePoint] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = settings = self.batches.settings
        self.network.requires_grad_(not self.last_layers_only)
        for layer in self.network.last_layers():
            layer.requires_grad_(True)
        self._trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups: list[dict] = [{"params": self._trained}]
        if self.has_new_regions:
            last = [parameter for layer in self.network.last_layers() for parameter in layer.parameters()]
            inner = [parameter for parameter in self._trained if not any(parameter is one for one in last)]
            gain = NEW_REGION_RATE_GAIN * (FINE_TUNING_RATE_SHARE if self.last_layers_only else 1)
            groups = [{"params": inner}, {"params": last, "gain": gain}]
        self._optimiser = _OPTIMISERS[settings.optimiser](groups, weight_decay=settings.weight_decay, foreach=True)
        self._type = compute_dtype(settings.precision, self.batches.device)
        # float16 has too small a range for gradients, unless the loss is scaled.
        self._scaler = torch.amp.GradScaler(self.batches.device.type) if self._type == torch.float16 else None
        self._step = 0
        self._losses: list[float] = []
        self._best: dict | None = None

    def run(self, checkpoint: Path, on_progress: OnProgress, task: str = "Training") -> None:
        """Train to the end of the budget, going on from any `checkpoint`. A resumed run equals an unbroken one."""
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
                self._add_curve_point()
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
        """Make one update and return its loss. It depends only on the seed, `number` and the state before it."""
        elapsed = (number + 0.5) / steps
        cosine = min(elapsed / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * elapsed)) / 2
        rate = (self.settings.learning_rate or 0) * (cosine if self.settings.schedule == "cosine" else 1)
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group.get("gain", 1)
        self.network.train(not self.last_layers_only)
        with torch.random.fork_rng([self.batches.device] if self.batches.device.type == "cuda" else []):
            torch.manual_seed(int(np.random.default_rng([self.settings.seed, number, 1]).integers(2**31)))  # Dropout.
            loss = self._loss(self.batches.draw(number))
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

    def _loss(self, batch: Batch) -> Tensor:
        with torch.autocast(self.batches.device.type, self._type, enabled=self._type != torch.float32):
            outputs = self.network.training_outputs(batch.images, batch.windows)
        return supervised_loss(self.settings.loss, [(logits, batch.regions[view]) for logits, view in outputs])

    @torch.no_grad()
    def _add_curve_point(self) -> None:
        """Record the losses, and keep the weights if early stopping finds them the best so far."""
        held_out_loss = None
        if self.held_out:
            self.network.eval()
            count = int(np.clip(budget(self.batches)[1], 2, HELD_OUT_BATCHES))
            held_out_loss = float(np.mean([self._loss(self.held_out.draw(n)).item() for n in range(count)]))
        self.curve.append(CurvePoint(self._step, float(np.mean(self._losses)), held_out_loss))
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
            batch = self.batches.draw(number)
            self.network.training_outputs(batch.images, batch.windows)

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
        self.curve = [CurvePoint(*check) for check in curve]
