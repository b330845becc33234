"""What a model's own probabilities and validation scores say against a mask."""

from collections.abc import Mapping
from typing import NamedTuple

from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.inference.confidence import NOTABLE_ML
from SlicerPrepAblation.inference.predictor import Predicted
from SlicerPrepAblation.models.card import REVIEW_BELOW, Card

NOTABLE_DICE_LOSS = 0.1


class Doubts(NamedTuple):
    """Reasons to mark a mask for review, and lesser remarks that leave it unmarked."""

    reasons: list[str]
    remarks: list[str]


def doubts_about(found: Predicted, card: Card, subset_dice: Mapping[RegionKey, float]) -> Doubts:
    """Judge a prediction. `subset_dice` is the model's validation Dice with just the case's sequences.

    A model is more sure than it should be where sequences are missing. So a region's own limit rises by the Dice that
    the region lost without them. If the card has only one limit, a notable loss marks the case outright.
    """
    limits, names = card.prediction.review_below, card.scheme.region_names
    usual = card.validation.dice if card.validation else {}
    lost = {region: max(usual.get(region, 0) - dice, 0) for region, dice in subset_dice.items()}
    doubts = Doubts([], [])
    if not found.mask.labels.any():
        doubts.reasons.append("the model found nothing to segment. That does not rule out a lesion.")
    if isinstance(limits, dict):
        unsure = [
            f"{names[region].lower()} ({confidence:.2f})"
            for region, confidence in found.region_confidence.items()
            if confidence < limits.get(region, REVIEW_BELOW) + lost.get(region, 0)
        ]
        if unsure:
            doubts.reasons.append(
                f"the model's confidence is low in the {' and the '.join(unsure)}. Check that on every slice."
            )
    elif found.confidence is not None and found.confidence < limits:
        doubts.reasons.append(
            f"the model's confidence is low ({found.confidence:.2f}). Check the outline on every slice."
        )
    if found.left_out_ml >= NOTABLE_ML:
        doubts.reasons.append(
            f"the model was unsure of {found.left_out_ml:.1f} mL, and left it out. Look for missed lesions."
        )
    for region in (region for region in lost if lost[region] > NOTABLE_DICE_LOSS):
        weakness = (
            f"only these sequences, the model's Dice in {region} was {subset_dice[region]:.2f} rather than "
            f"{usual[region]:.2f}. Check that region, or add sequences."
        )
        if isinstance(limits, dict):
            doubts.remarks.append(f"With {weakness}")
        else:
            doubts.reasons.append(f"with {weakness}")
    doubts.remarks.extend(
        f"A doubtful speck ({ml:.2g} mL) was not counted as {names[region].lower()}. Look for it in the scan."
        for region, ml in found.specks_ml.items()
    )
    return doubts
