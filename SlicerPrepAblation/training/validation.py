"""A model's scores on cases that it was not trained on."""

import itertools
from dataclasses import replace

import numpy as np

from SlicerPrepAblation.core.label_schemes import OEDEMA
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import subset_name
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.evaluation.scores import Scores, score_mask, summarise
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.card import Card, Validation
from SlicerPrepAblation.training.store import CaseStore, Sequences

METHOD = (
    "Means over the validation cases, which had no part in fitting or training, each scored on its reference "
    "mask's own grid. Empty masks follow BraTS 2023. For a subset, the other sequences are blanked after the recipe."
)

# One case's scores for each subset of its sequences, the whole of them first.
BySubset = dict[Sequences, dict[RegionKey, Scores]]


def score_case(predictor: Predictor, store: CaseStore) -> BySubset:
    """A sequence that a subset lacks is blanked after the recipe."""
    card, case = predictor.card, store.known.case
    prepared = store.state_after(card.sequences, card.recipe)[0].prepared(card.sequences)
    reference, scores = store.reference(card.sequences, card.recipe), {}
    undrawn = () if card.regions[0] in reference.scheme.region_keys else card.regions[1:]
    if undrawn:  # A binary mask of the whole tumour.
        reference = Mask(reference.main_region() * np.uint8(OEDEMA.value), reference.grid, card.scheme)
    for subset in _subsets(card, card.inputs_for(case)):
        channels = prepared.channels.copy()
        channels[np.flatnonzero(~np.isin(card.sequences, subset))] = 0
        ignored = card.scheme.not_assessable(subset)
        mask = predictor.predict(
            replace(prepared, channels=channels), case.grade if card.grading else None, ignored
        ).mask
        scores[subset] = score_mask(mask, reference, (*ignored, *undrawn))
    return scores


def _subsets(card: Card, present: Sequences) -> list[Sequences]:
    smaller = (one for size in range(len(present) - 1, 0, -1) for one in itertools.combinations(present, size))
    return [present, *(subset for subset in smaller if set(subset) & set(card.needs_one_of))]


def validation_of(scored: list[Case], cases: list[BySubset]) -> Validation:
    """`cases` has the scores of each of those `scored`."""
    subsets = dict.fromkeys(subset for case in cases for subset in case)
    summaries = {subset: summarise([case[subset] for case in cases if subset in case]) for subset in subsets}
    return Validation(
        method=METHOD,
        patients=tuple(sorted({case.patient_key for case in scored})),
        scores=summarise([next(iter(case.values())) for case in cases]),
        subset_dice={
            subset_name(subset): {region: scores["dice"] for region, scores in summary.items()}
            for subset, summary in summaries.items()
            if len(subsets) > 1
        },
        subset_patients={
            subset_name(subset): len({c.patient_key for c, own in zip(scored, cases, strict=True) if subset in own})
            for subset in subsets
            if len(subsets) > 1
        },
    )
