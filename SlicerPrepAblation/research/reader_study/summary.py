"""Unblinding a review: the tables of its ratings, causes and corrections."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from SlicerPrepAblation.io.tables import Tables
from SlicerPrepAblation.research.reader_study import ratings
from SlicerPrepAblation.research.reader_study.cohort import accepted_mask
from SlicerPrepAblation.research.reader_study.key import Responses
from SlicerPrepAblation.research.reader_study.packet import CHOICES
from SlicerPrepAblation.research.reader_study.report import headlines, review_files
from SlicerPrepAblation.storage.output_folder import write_files

# Nobody looks through a volume faster.
MIN_READING_SECONDS = 2


@dataclass(frozen=True)
class Summary:
    """A written summary. `set_aside` has any files of the user's that were in its way."""

    folder: Path
    headlines: list[str]
    notices: list[str]
    tables: Tables
    set_aside: list[Path]


def summarise_review(responses: Responses) -> Summary:
    """Write the report and its tables into `summary` in the key's folder."""
    key, tables, notices = responses.key, summary_tables(responses), []
    for row in tables["raters"]:
        if row["done"] < row["of"]:
            blind = "" if key.queue else " Keep this summary from them until they finish."
            notices.append(f"{row['rater']} has done {row['done']} of {row['of']}.{blind}")
        if row["done"] and row["median_seconds"] < MIN_READING_SECONDS:
            notices.append(
                f"{row['rater']} took a median of {row['median_seconds']:.1f} s, too little to read a scan. "
                "These answers may be scripted or a trial, and are not clinical evidence."
            )
    notices += key.notices
    usable = sum(accepted_mask(responses, case) is not None for case in key.cases)
    lines = [*headlines(tables), f"Cases with an accepted or corrected mask: {usable} of {len(key.cases)}."]
    files = review_files(tables, lines, notices, list(key.sources), key.queue.below if key.queue else None)
    folder = responses.folder / "summary"
    return Summary(folder, lines, notices, tables, write_files(folder, "review", files.items()))


def summary_tables(responses: Responses) -> Tables:
    """Compute the tables of a study or a queue, by the names of their files."""
    tables = _queue_tables(responses) if responses.key.queue else _study_tables(responses)
    corrections = _corrections(responses)
    return tables | {
        "raters": _raters(responses),
        "effort": _effort(responses, corrections),
        "corrections": corrections,
    }


def _study_tables(responses: Responses) -> Tables:
    key, given, rows = responses.key, [], []
    for (rater, item), answer in responses.answers.items():
        mask = key.masks[item]
        patient = key.cases[mask.case].patient
        given.append(ratings.Rating(rater, patient.casefold(), mask.case, mask.source, answer.choice, mask.dice))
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


def _queue_tables(responses: Responses) -> Tables:
    key, queue = responses.key, responses.key.queue
    assert queue
    answers = [
        {"case": case, "agreement": queue.agreement[case], "rater": rater, "cause": CHOICES["queue"][one.choice - 1]}
        | {"comment": one.comment, "seconds": one.seconds, "time": one.time}
        for item, case in key.items.items()
        for rater in key.raters
        if (one := responses.answers.get((rater, item)))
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


def _raters(responses: Responses) -> list[dict]:
    rows = []
    for rater in responses.key.raters:
        seconds = [answer.seconds for (own, _), answer in responses.answers.items() if own == rater]
        done = {"rater": rater, "done": len(seconds), "of": len(responses.key.items)}
        rows.append(done | {"median_seconds": median(seconds) if seconds else None})
    return rows


def _corrections(responses: Responses) -> list[dict]:
    """A row for each correction, with the volumes that were added, removed and moved to another segment."""
    rows = []
    for (rater, name), correction in responses.corrections.items():
        keyed, corrected = responses.key.masks[name], responses.corrected_mask(correction)
        before, after = responses.mask(name).on(corrected.grid).labels, corrected.labels
        was, now = before > 0, after > 0
        changes = {"added": now & ~was, "removed": was & ~now, "relabelled": was & now & (before != after)}
        rows.append(
            {"case": keyed.case, "source": keyed.source, "rater": rater, "seconds": correction.seconds}
            | {f"{how}_ml": int(np.count_nonzero(where)) * corrected.grid.voxel_ml for how, where in changes.items()}
        )
    return sorted(rows, key=lambda row: (row["case"], row["source"], row["rater"]))


def _effort(responses: Responses, corrections: list[dict]) -> list[dict]:
    rows = []
    for source, masks in sorted(Counter(mask.source for mask in responses.key.masks.values()).items()):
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
