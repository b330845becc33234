"""The summary's tables."""

from collections import Counter
from statistics import median

import numpy as np

from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.tables import Tables
from SlicerPrepAblation.research.reader_study import ratings
from SlicerPrepAblation.research.reader_study.packet import CHOICES
from SlicerPrepAblation.research.reader_study.returns import Returns


def summary_tables(returns: Returns) -> Tables:
    tables = _queue_tables(returns) if returns.key.queue else _study_tables(returns)
    corrections = _corrections(returns)
    return tables | {"raters": _raters(returns), "effort": _effort(returns, corrections), "corrections": corrections}


def _study_tables(returns: Returns) -> Tables:
    key, given, rows = returns.key, [], []
    for (rater, item), answer in returns.answers.items():
        mask = key.masks[item]
        patient = key.cases[mask.case].patient
        dice = dict(mask.dice.items())
        given.append(ratings.Rating(rater, patient.casefold(), mask.case, mask.source, answer.choice, dice))
        rows.append(
            {"case": mask.case, "patient": patient, "source": mask.source, "rater": rater, "rating": answer.choice}
            | {f"dice_{region}": mask.dice.get(region) for region in key.regions}
            | {"comment": answer.comment, "seconds": answer.seconds, "time": answer.time}
        )
    return {
        "shares": ratings.shares(given, key.sources, key.raters),
        "comparisons": ratings.comparisons(given, key.sources),
        "agreement": ratings.agreements(given, key.raters),
        "dice": ratings.against_dice(given),
        "ratings": sorted(rows, key=lambda row: (row["case"], row["source"], row["rater"])),
    }


def _queue_tables(returns: Returns) -> Tables:
    key, queue = returns.key, returns.key.queue
    assert queue
    answers = [
        {"case": case, "agreement": queue.agreement[case], "rater": rater, "cause": CHOICES["queue"][one.choice - 1]}
        | {"comment": one.comment, "seconds": one.seconds, "time": one.time}
        for item, case in key.items.items()
        for rater in key.raters
        if (one := returns.answers.get((rater, item)))
    ]
    counts = Counter((row["rater"], row["cause"]) for row in answers)
    return {
        "causes": [
            {"rater": rater, "cause": cause, "cases": counts[rater, cause]}
            for rater in key.raters
            for cause in CHOICES["queue"]
        ],
        "answers": answers,
        "cases": [
            {"case": case, "region": queue.region, "agreement": agreement, "queued": case in key.cases}
            | {f"dice_{source}": queue.dice[case].get(source) for source in key.sources}
            for case, agreement in queue.agreement.items()
        ],
    }


def _raters(returns: Returns) -> list[dict]:
    rows = []
    for rater in returns.key.raters:
        seconds = [answer.seconds for (own, _), answer in returns.answers.items() if own == rater]
        done = {"rater": rater, "done": len(seconds), "of": len(returns.key.items)}
        rows.append(done | {"median_seconds": median(seconds) if seconds else None})
    return rows


def _corrections(returns: Returns) -> list[dict]:
    """A voxel is relabelled if it went from one segment to another."""
    rows = []
    for (rater, name), correction in returns.corrections.items():
        keyed, corrected = returns.key.masks[name], read_mask(correction.file)
        before, after = returns.mask(name).on(corrected.grid).labels, corrected.labels
        was, now = before > 0, after > 0
        changes = {"added": now & ~was, "removed": was & ~now, "relabelled": was & now & (before != after)}
        rows.append(
            {"case": keyed.case, "source": keyed.source, "rater": rater, "seconds": correction.seconds}
            | {f"{how}_ml": int(np.count_nonzero(where)) * corrected.grid.voxel_ml for how, where in changes.items()}
        )
    return sorted(rows, key=lambda row: (row["case"], row["source"], row["rater"]))


def _effort(returns: Returns, corrections: list[dict]) -> list[dict]:
    rows = []
    for source, masks in sorted(Counter(mask.source for mask in returns.key.masks.values()).items()):
        if own := [row for row in corrections if row["source"] == source]:
            rows.append(
                {"source": source, "corrected": len({row["case"] for row in own}), "of": masks}
                | {"total_seconds": sum(row["seconds"] for row in own)}
                | {
                    f"median_{name}": median(row[name] for row in own)
                    for name in ("seconds", "added_ml", "removed_ml", "relabelled_ml")
                }
            )
    return rows
