"""Turning an experiment's outcomes into its table of scores."""

from collections import defaultdict
from dataclasses import asdict, fields

from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.label_schemes import needed_for
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.evaluation.scores import Scores
from SlicerPrepAblation.evaluation.statistics.score_table import NOT_TRAINED
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.engine import Failure, Outcome

_LABELS = ["case", "patient", "group", "fold", "arm", "seed", "region"]
COLUMNS = [*_LABELS, *(score.name for score in fields(Scores)), "dice_with_baseline", "seconds", "failure"]


def first_seeds(outcomes: list[Outcome | Failure]) -> dict[str, dict[str, Outcome]]:
    """Return, by case and arm, the outcome of the first seed, whose mask is the one that is kept."""
    found: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for one in outcomes:
        if isinstance(one, Outcome) and one.run.seed in (None, 1):
            found[one.case.name][one.run.arm] = one
    return found


def mask_of(outcome: Outcome) -> Mask:
    """Read the predicted mask of an outcome."""
    scheme = outcome.run.card.scheme
    return read_mask(outcome.mask, own_convention(scheme).name, scheme=scheme)


def score_rows(outcomes: list[Outcome | Failure], cohort: Cohort, arms: list[str], baseline: str) -> list[dict]:
    """Return a row for each case, arm, seed and region that the reference has. A failure has its cause for scores."""
    agreement = {case: _agreement(own, baseline) for case, own in first_seeds(outcomes).items()}
    regions = list(dict.fromkeys(r for one in outcomes if isinstance(one, Outcome) for r in one.scored.scores))
    rows = []
    for one in sorted(outcomes, key=lambda one: (arms.index(one.run.arm), one.run.seed or 0, one.case.name)):
        name, seed = one.case.name, one.run.seed or NOT_TRAINED
        for region in regions:
            labels = (name, one.case.patient, cohort.groups[name], cohort.folds[name], one.run.arm, seed, region)
            row: dict = dict(zip(_LABELS, labels, strict=True))
            if isinstance(one, Failure):
                row["failure"] = one.cause
            elif region in one.scored.scores:
                row |= asdict(one.scored.scores[region])
                row["seconds"] = one.scored.seconds + sum(step.seconds for step in one.example.record.steps)
                if one.run.seed in (None, 1):
                    row["dice_with_baseline"] = agreement[name].get(one.run.arm, {}).get(region)
            elif region not in one.labelled.scheme.region_keys:
                continue
            else:
                needs = next((needed_for(own) for own in one.run.card.scheme.regions if own.key == region), "")
                row["failure"] = f"{NOT_ASSESSABLE} {f'without a {needs}' if needs else 'by this model'}"
            rows.append({key: round(value, 6) if isinstance(value, float) else value for key, value in row.items()})
    return rows


def _agreement(outcomes: dict[str, Outcome], baseline: str) -> dict[str, dict[RegionKey, float]]:
    """Dice between each arm's mask and the baseline's; 1 if both are empty."""
    if baseline not in outcomes:
        return {}
    base = mask_of(outcomes[baseline])
    theirs = base.regions()
    return {
        arm: {
            region: dice(ours, theirs[region], if_empty=1.0)
            for region, ours in mask_of(outcome).on(base.grid).regions().items()
            if region in theirs and region not in (*outcomes[baseline].not_assessable, *outcome.not_assessable)
        }
        for arm, outcome in outcomes.items()
        if arm != baseline
    }
