"""A table of per-case scores, ours or anyone's."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from SlicerPrepAblation.data.tables import read_table
from SlicerPrepAblation.errors import InputError, about

# The seed of an arm whose model was given, so that no training adds to its error.
NOT_TRAINED = "fixed"
_REQUIRED = ("case", "arm", "region", "dice")
_LABELS = ("case", "patient", "arm", "region", "seed", "fold", "group")
_BLANK = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")


@dataclass(frozen=True)
class Score:
    """One region of one case, by one model of an arm. `metrics` lacks whatever is blank."""

    case: str
    patient: str
    arm: str
    region: str
    metrics: dict[str, float] = field(default_factory=dict)
    seed: str = ""
    fold: str = ""
    group: str = ""


@dataclass(frozen=True)
class ScoreTable:
    """`notes` say what reading had to settle."""

    scores: list[Score]
    notes: tuple[str, ...] = ()

    def distinct(self, label: str) -> list[str]:
        """The values of `arm`, `region` or `group`, in the table's order."""
        return list(dict.fromkeys(filter(None, (getattr(score, label) for score in self.scores))))

    def of_group(self, group: str) -> "ScoreTable":
        return ScoreTable([score for score in self.scores if score.group == group])

    def named(self, arm: str) -> str:
        """An arm as the table spells it."""
        if found := [name for name in self.distinct("arm") if name.casefold() == arm.strip().casefold()]:
            return found[0]
        raise InputError(f"The table has no arm '{arm}'. Use one of {', '.join(self.distinct('arm'))}.")


def read_scores(path: Path) -> ScoreTable:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a table with the columns {', '.join(_REQUIRED)}.")
    with about(path.name):
        rows = read_table(path, lambda cell: re.sub(r"\W+", "_", cell.casefold()).strip("_"), "case")
        if missing := [column for column in _REQUIRED if column not in next(iter(rows.values()), {})]:
            raise InputError(f"it has no rows, or no column '{missing[0]}'. It needs {', '.join(_REQUIRED)}.")
        return score_table(rows)


def score_table(rows: dict[int, dict[str, str]]) -> ScoreTable:
    """From the text of each row, by its number."""
    decimal_comma = any("," in row["dice"] for row in rows.values())
    others = [column for column in next(iter(rows.values())) if column not in _LABELS]
    numeric = [c for c in others if c == "dice" or _is_numeric([row[c] for row in rows.values()])]
    spellings: dict[tuple[str, str], str] = {}
    scores = []
    for number, row in rows.items():
        with about(f"row {number}"):
            if empty := [column for column in _REQUIRED[:3] if not row[column]]:
                raise InputError(f"it has no {empty[0]}. Fill it in, or remove the row.")
            labels = {c: spellings.setdefault((c, row.get(c, "").casefold()), row.get(c, "")) for c in _LABELS}
            metrics = {c: _number(row[c], c, decimal_comma) for c in numeric if row[c].casefold() not in _BLANK}
            if not 0 <= metrics.get("dice", 0) <= 1:
                raise InputError(f"its dice is {row['dice']}. Write Dice from 0 to 1, or with a % sign.")
            scores.append(Score(metrics={c: v for c, v in metrics.items() if math.isfinite(v)}, **labels))
    return tidied(scores)


def _is_numeric(cells: list[str]) -> bool:
    """Whether a column is mostly numbers, so that one typing error is reported rather than hiding the column."""
    filled = [cell for cell in cells if cell.casefold() not in _BLANK]
    return 2 * sum(bool(re.fullmatch(r"[-+]?([\d.,]*\d(e[-+]?\d+)?|inf)\s*%?", c, re.I)) for c in filled) > len(filled)


def _number(text: str, column: str, decimal_comma: bool) -> float:
    """The dice column shows which decimal mark the table uses."""
    digits = text.removesuffix("%").strip()
    is_ambiguous = decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits)
    try:
        value = float("?" if is_ambiguous else digits.replace(",", ".") if decimal_comma else digits)
    except ValueError as error:
        raise InputError(
            f"its {column} is '{text}'. Write a plain number, with the same decimal mark throughout, or leave it empty."
        ) from error
    return value / 100 if text.endswith("%") and column == "dice" else value


def tidied(scores: Iterable[Score]) -> ScoreTable:
    """With one row for each case, arm, region and seed, and one patient and group for each case."""
    rows = list(scores)
    patients, groups = (_by_case(rows, label) for label in ("patient", "group"))
    repeats: dict[tuple[str, ...], list[Score]] = defaultdict(list)
    for score in rows:
        repeats[score.case, score.arm, score.region, score.seed].append(score)
    merged, conflicts = [], 0
    for (case, *_), alike in repeats.items():
        values = {name: {s.metrics[name] for s in alike if name in s.metrics} for s in alike for name in s.metrics}
        conflicts += len(values.get("dice", ())) > 1
        metrics = {name: sum(seen) / len(seen) for name, seen in values.items()}
        if {"predicted_ml", "reference_ml"} <= set(metrics):
            metrics.setdefault("volume_error_ml", abs(metrics["predicted_ml"] - metrics["reference_ml"]))
        merged.append(replace(alike[0], patient=patients.get(case, case), group=groups.get(case, ""), metrics=metrics))

    hidden = sum(
        "dice" not in m and m.get("predicted_ml") == 0 < m.get("reference_ml", 0) for m in (s.metrics for s in merged)
    )
    notes = {
        f"{len(rows) - len(merged)} rows repeat another's case, arm and region, and count only once.": len(rows)
        > len(merged),
        f"In {conflicts} places those rows disagree on Dice, and their mean is used.": conflicts,
        f"{hidden} blank scores have a predicted volume of 0. If they are misses, write 0 for them.": hidden,
    }
    return ScoreTable(merged, tuple(note for note, applies in notes.items() if applies))


def _by_case(scores: list[Score], label: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for score in scores:
        if (value := getattr(score, label)) and found.setdefault(score.case, value) != value:
            raise InputError(
                f"the case {score.case} has both '{found[score.case]}' and '{value}' as its {label}. Correct one."
            )
    return found
