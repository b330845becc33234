"""A training run: one model, the cases that it learns from, and those that it is scored on."""

from dataclasses import dataclass
from typing import Literal

from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase, Sequences
from SlicerPrepAblation.training.settings import Optimisation
from SlicerPrepAblation.training.splits import hold_out


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    """`train` makes one of these, and an experiment one for each arm, seed and fold.

    Attributes:
        sequences: Those that are read. Any other of the card's is left blank.
        training: The only cases that fitting and training see.
        optimisation: `None` to score `start` as it is.
        start: The model to fine-tune, of which `layers` may change.
    """

    card: Card
    sequences: Sequences
    training: tuple[LabelledCase, ...] = ()
    scored: tuple[LabelledCase, ...] = ()
    optimisation: Optimisation | None = None
    start: Model | None = None
    layers: Literal["all", "last"] = "all"

    def __post_init__(self) -> None:
        if self.optimisation and self.optimisation.patience:
            hold_out(list(self.training), 0)  # It refuses too few patients.

    @property
    def inputs(self) -> Inputs:
        """The sequences that are read, and those of which a case needs one."""
        return Inputs.among(self.sequences, self.card.needs_one_of)

    @property
    def cases(self) -> tuple[LabelledCase, ...]:
        """The cases that have to be preprocessed."""
        return (*(self.training if self.optimisation else ()), *self.scored)
