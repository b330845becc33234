"""Scoring a model on cases that it was not trained on."""

import itertools
import time
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import subset_name
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.evaluation.scores import Scores, score_mask, summarise
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.card import Card, Validation
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.training.labelled_cases import Inputs, Sequences
from SlicerPrepAblation.training.plan import matching_regions
from SlicerPrepAblation.training.store import CaseStore

# Fine-tuning made a region worse if its mean Dice fell by at least this much.
NOTABLE_DROP = 0.005
METHOD = (
    "Means over the validation cases, which had no part in fitting or training, each scored on its reference "
    "mask's own grid. Empty masks follow BraTS 2023. For a subset, the other sequences are blanked after the recipe."
)

# One case's scores for each subset of its sequences, the whole of them first.
BySubset = dict[Sequences, dict[RegionKey, Scores]]


class ScoredMask(NamedTuple):
    """A predicted mask, its scores, and the seconds that predicting took."""

    mask: Mask
    scores: dict[RegionKey, Scores]
    seconds: float


def score_case(
    predictor: Predictor, store: CaseStore, inputs: Inputs, prepared: Prepared, ignored: Collection[RegionKey]
) -> ScoredMask:
    """Segment a case from its `prepared` inputs, and score all but the `ignored` regions against its reference."""
    card = predictor.card
    whole = prepared.with_blanks([sequence not in inputs.sequences for sequence in card.sequences])
    started = time.perf_counter()
    mask = predictor.predict(whole, store.labelled.case.grade if card.grading else None, ignored).mask
    seconds = time.perf_counter() - started
    return ScoredMask(mask, score_mask(mask, store.reference(inputs, card.recipe), ignored), seconds)


def score_subsets(predictor: Predictor, store: CaseStore, *, whole_only: bool = False) -> BySubset:
    """Score a case with all its sequences, and then with each subset that the model accepts.

    A sequence that a subset lacks is blanked after the recipe.
    """
    card, scores = predictor.card, {}
    inputs = Inputs(card.sequences, card.needs_one_of)
    prepared = store.state_after(inputs, card.recipe)[0].prepared(card.sequences)
    for subset in _subsets(card, card.inputs_for(store.labelled.case))[: 1 if whole_only else None]:
        channels = prepared.channels.copy()
        channels[np.flatnonzero(~np.isin(card.sequences, subset))] = 0
        ignored = card.not_assessable(subset)
        scores[subset] = score_case(predictor, store, inputs, replace(prepared, channels=channels), ignored).scores
    return scores


def _subsets(card: Card, present: Sequences) -> list[Sequences]:
    smaller = (one for size in range(len(present) - 1, 0, -1) for one in itertools.combinations(present, size))
    return [present, *(subset for subset in smaller if set(subset) & set(card.needs_one_of))]


def validation_of(scored: list[Case], cases: list[BySubset]) -> Validation:
    """Summarise the scores for a card. `cases` has the scores of each of those `scored`."""
    subsets = list(dict.fromkeys(subset for case in cases for subset, scores in case.items() if scores))
    subsets = subsets if len(subsets) > 1 else []
    summaries = {subset: summarise([case[subset] for case in cases if subset in case]) for subset in subsets}
    return Validation(
        method=METHOD,
        patients=tuple(sorted({case.patient_key for case in scored})),
        scores=summarise([next(iter(case.values())) for case in cases]),
        subset_dice={
            subset_name(subset): {region: scores["dice"] for region, scores in summary.items()}
            for subset, summary in summaries.items()
        },
        subset_patients={
            subset_name(subset): len({c.patient_key for c, own in zip(scored, cases, strict=True) if own.get(subset)})
            for subset in subsets
        },
    )


def with_dice_before(after: Validation, card: Card, before: Validation, start: Card) -> Validation:
    """Add the starting model's Dice on the same cases, under the names of the fine-tuned model's regions.

    Models that share no region, such as a glioma's and a binary one, are compared by their main regions.
    """
    sources = matching_regions(card.scheme, start.scheme)
    if set(sources) == {None}:
        pairs = [(card.regions[0], start.regions[0])]
    else:
        pairs = [(own, start.regions[n]) for own, n in zip(card.regions, sources, strict=True) if n is not None]
    dice = {own: before.dice[earlier] for own, earlier in pairs if own in after.dice and earlier in before.dice}
    return after.model_copy(update={"dice_before_tuning": dice})


def tuning_effect(validation: Validation) -> str:
    """A sentence with the Dice before and after fine-tuning; empty if the model wasn't scored before."""
    after, before = validation.dice, validation.dice_before_tuning
    changes = "; ".join(f"{region} {dice:.3f} before and {after[region]:.3f} after" for region, dice in before.items())
    return changes and f"What fine-tuning did to the mean Dice on the validation cases: {changes}."


def tuning_warning(validation: Validation) -> str:
    """A warning if fine-tuning lowered any region's Dice; else nothing."""
    after, before = validation.dice, validation.dice_before_tuning
    drops = [
        f"{region} from {dice:.3f} to {after[region]:.3f}"
        for region, dice in before.items()
        if dice - after[region] >= NOTABLE_DROP
    ]
    if not drops:
        return ""
    is_worse_overall = sum(after[region] for region in before) < sum(before.values())
    return (
        f"Fine-tuning made the model worse{'' if is_worse_overall else ' in part'}: on the validation cases, mean Dice "
        f"fell for {', '.join(drops)}. Keep the starting model for that, or try more cases or a lower learning rate."
    )
