"""Reads a model's card for a panel to show. The worker does the full validation."""

import json
from dataclasses import dataclass

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge.schemes import scheme_of_record
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence, either, listed
from SlicerPrepAblation.models.bundles import bundle_card
from SlicerPrepAblation.models.locations import find_model


@dataclass(frozen=True)
class CardSummary:
    """What the panels need to know of a model. `headline` and `details` are texts for the user."""

    sequences: tuple[Sequence, ...]
    needs_one_of: tuple[Sequence, ...]
    headline: str
    details: str
    uses_grade: bool
    steps: list[str]
    scheme: LabelScheme


def read_card(name_or_path: str) -> CardSummary:
    """Summarise the card of a bundled model, a model folder, a MONAI bundle or a TorchScript file."""
    files = find_model(name_or_path)
    try:
        return _summary(bundle_card(files.card) if files.kind == "bundle" else json.loads(files.card.read_bytes()))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            _("The card of the model {name_or_path} is damaged. Copy the model again.").format(
                name_or_path=name_or_path
            )
        ) from error


def _summary(card: dict) -> CardSummary:
    about, sequences, recipe = card.get("about", {}), tuple(map(Sequence, card["sequences"])), card["recipe"]
    scores = _("It has not been validated here.")
    if validation := card.get("validation"):
        dice = ", ".join(f"{region} {scores['dice']:.2f}" for region, scores in validation["scores"].items())
        scores = _("Mean Dice on {patients} validation patients: {dice}.").format(
            patients=len(validation["patients"]), dice=dice
        )
    steps = [recipe] if isinstance(recipe, str) else [step["step"] for step in recipe]
    needs_one_of = tuple(map(Sequence, card.get("needs_one_of", ())))
    facts = _("Takes {sequences}, and needs {needed}. Steps: {steps}.").format(
        sequences=listed(sequences), needed=either(needs_one_of) or "them all", steps=", ".join(steps)
    )
    if training := card.get("training"):
        earlier = ", with those of the model that it started from" * bool(training.get("started_from"))
        facts += f" Trained on {len(training['patients'])} patients{earlier}."
    return CardSummary(
        sequences,
        needs_one_of,
        headline=f"{about.get('description', '')} {scores}".strip(),
        details="\n\n".join(filter(None, (facts, about.get("credit"), about.get("terms")))),
        uses_grade=bool(card.get("grading")),
        steps=steps,
        scheme=scheme_of_record(card["regions"], card),
    )
