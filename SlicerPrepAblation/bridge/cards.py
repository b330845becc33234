"""Model cards as a panel shows them. The child process does the full validation."""

import json
from dataclasses import dataclass

from SlicerPrepAblation.data.sequences import Sequence, listed
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.locations import CARD, WEIGHTS, model_folder


@dataclass(frozen=True)
class CardSummary:
    name: str
    sequences: tuple[Sequence, ...]
    headline: str
    details: str


def read_card(name_or_path: str) -> CardSummary:
    folder = model_folder(name_or_path)
    if not ((folder / CARD).is_file() and (folder / WEIGHTS).is_file()):
        raise InputError(f"There is no model in {folder}: it needs {CARD} and {WEIGHTS}. Choose another model.")
    try:
        return _summary(json.loads((folder / CARD).read_bytes()))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The card of the model in {folder} is damaged. Copy the model again.") from error


def _summary(card: dict) -> CardSummary:
    about, validation, sequences = card["about"], card["validation"], tuple(map(Sequence, card["sequences"]))
    scores = "It has not been validated."
    if validation:
        dice = ", ".join(f"{region} {scores['dice']:.2f}" for region, scores in validation["scores"].items())
        scores = f"Mean Dice on {len(validation['patients'])} validation patients: {dice}."
    steps = ", ".join(step["step"] for step in card["recipe"])
    training = f"Needs {listed(sequences)}. Steps: {steps}. Trained on {len(card['training']['patients'])} patients."
    details = "\n\n".join(filter(None, (training, about["credit"], about["terms"])))
    return CardSummary(about["name"], sequences, f"{about['description']} {scores}".strip(), details)
