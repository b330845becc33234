"""Reading a table of per-case scores, whether this product or another wrote it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.datasets.patients import NO_VALUE, patient_column, patient_in, spelling_key
from SlicerPrepAblation.io.tables import read_table

# The seed of an arm whose model was given, so that no training adds to its error.
NOT_TRAINED = "fixed"
# The column in which `evaluate` marks a model's own training patients.
TRAINED_ON = "trained_on"
_ROUNDING = 0.005
_REQUIRED = ("case", "arm", "region", "dice")
_LABELS = ("case", "patient", "arm", "region", "seed", "fold", "group")
_ALIASES = {"(case|scan)_?(id|name)": "case", "dsc|dice_score": "dice"}
# A case's name is that of a summary if it has one of these words, and no others than the second kind.
_SUMMARIES = (
    "mean|median|average|avg|total|sum|overall|all|summary|pooled|aggregated?|combined|cohort|sd|std|stdev|stddev|sem?"
    "|deviation|variance|var|min|minimum|max|maximum|iqr|range|count|ci|q[13]|quartile|quantile|percentile"
    "|mittelwert|gesamt|moyenne|media|promedio|среднее|итого|всего|平均|合計"
)
_IN_SUMMARIES = (
    "grand|standard|dev|error|of|the|over|across|cases?|patients?|subjects?|scans?|dice|scores?|values?|results?|n"
    "|weighted|macro|micro|lower|upper|low|high|test|validation|set|whole|entire|95|(25|50|75)(th)?"
)
# With one of these it may have any others but a number, as in "Mean HGG".
_AVERAGES = {"mean", "median", "average", "overall", "total", "subtotal"}
# The numbers that results are made of. Others only get a mean, and may hold anything.
_USED = ("dice", "predicted_ml", "reference_ml", "volume_error_ml", "seconds", "dice_with_baseline")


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
    """A table's scores, with `notes` on whatever had to be assumed or left out in reading it."""

    scores: list[Score]
    notes: tuple[str, ...] = ()

    def distinct(self, label: str) -> list[str]:
        """The values of `arm`, `region` or `group`, in the table's order."""
        return list(dict.fromkeys(filter(None, (getattr(score, label) for score in self.scores))))

    def of_group(self, group: str) -> "ScoreTable":
        """The table with only one group's cases."""
        return ScoreTable([score for score in self.scores if score.group == group])

    def named(self, arm: str) -> str:
        """Look up how the table spells an arm's name."""
        if found := [name for name in self.distinct("arm") if _label_key(name) == _label_key(arm)]:
            return found[0]
        raise InputError(f"The table has no arm '{arm}'. Use one of {', '.join(self.distinct('arm'))}.")


def read_scores(path: Path) -> ScoreTable:
    """Read a CSV or XLSX table with at least the columns case, arm, region and dice."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a table with the columns {', '.join(_REQUIRED)}.")
    with about(path.name):
        rows = read_table(path, _column_name, "case")
        if missing := [column for column in _REQUIRED if column not in next(iter(rows.values()), {})]:
            raise InputError(f"it has no rows, or no column '{missing[0]}'. It needs {', '.join(_REQUIRED)}.")
        return score_table(rows)


def scores_in_rows(rows: Iterable[Mapping[str, object]], columns: list[str]) -> ScoreTable:
    """Parse rows that are about to be written as a table, just as `read_scores` would read them from the file."""
    return score_table(
        {n: {c: "" if row.get(c) is None else str(row[c]) for c in columns} for n, row in enumerate(rows)}
    )


def _label_key(label: str) -> str:
    """A text that is equal for the ways in which people type one label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def _column_name(cell: str) -> str:
    name = re.sub(r"\W+", "_", cell.casefold()).strip("_")
    return next((meaning for pattern, meaning in _ALIASES.items() if re.fullmatch(pattern, name)), name)


def score_table(rows: dict[int, dict[str, str]]) -> ScoreTable:
    """Parse rows of text, given by their row number. Summary rows and a model's training cases are left out."""
    summaries = [row["case"] for row in rows.values() if _is_summary(row["case"])]
    if not (rows := {number: row for number, row in rows.items() if row["case"] not in summaries}):
        raise InputError("it has only summaries. Give a row for each case.")
    columns = list(next(iter(rows.values())))
    owner = patient_column(c for c in columns if any(row[c].casefold() not in NO_VALUE for row in rows.values()))
    trained_on = {row["case"] for row in rows.values() if row.get(TRAINED_ON, "").casefold() in ("true", "yes", "1")}
    rows = {n: row | {"patient": row.get(owner or "", "")} for n, row in rows.items() if row["case"] not in trained_on}
    if not rows:
        raise InputError("a model was trained on every one of its cases. Give the scores of other patients.")
    columns = [column for column in columns if column not in (owner, TRAINED_ON)]
    comma = any("," in row["dice"] for row in rows.values())
    numeric = [c for c in columns if c in _USED or (c not in _LABELS and _is_numeric(rows.values(), c, comma))]
    spellings = {("seed", NOT_TRAINED): NOT_TRAINED}
    scores = []
    for number, row in rows.items():
        with about(f"row {number}"):
            if empty := [column for column in _REQUIRED[:3] if not row[column]]:
                raise InputError(f"it has no {empty[0]}. Fill it in, or remove the row.")
            given = {c: text for c, text in row.items() if c in _REQUIRED[:3] or text.casefold() not in NO_VALUE}
            labels = {c: spellings.setdefault((c, _label_key(given.get(c, ""))), given.get(c, "")) for c in _LABELS}
            if patient := labels["patient"]:
                labels["patient"] = spellings.setdefault(("patient's ID", spelling_key(patient)), patient)
            metrics = {column: _number(given[column], column, comma) for column in numeric if column in given}
            if not 0 <= metrics.get("dice", 0) <= 1:
                raise InputError(f"its dice is {row['dice']}. Write Dice from 0 to 1, or with a % sign.")
            scores.append(Score(metrics=metrics, **labels))
    unused = [column for column in columns if column not in (*_LABELS, *numeric, "outcome", "failure")]
    notes = [f"These columns were not used: {', '.join(unused)}."] * bool(unused)
    table = deduplicated(scores)
    if means := _means_of_the_rest(table.scores):
        summaries += [score.case for score in scores if score.case in means]
        table = deduplicated(score for score in scores if score.case not in means)
    if summaries:
        notes.append(f"Rows such as '{summaries[0]}' were taken for summaries, and left out: {len(summaries)}.")
    if trained_on:
        notes.append(f"Cases that a model was trained on were left out: {len(trained_on)}.")
    return replace(table, notes=(*notes, *table.notes))


def _is_summary(case: str) -> bool:
    """Whether a row's case name is that of a summary, such as `Mean` or `SD (n = 12)`."""
    bare = re.sub(r"\b(n ?=|fold|site|group|grade|seed) ?\d+|\(.*\)", "", case.casefold())
    words = re.findall(r"[^\W\d_]+\d*|\d+(?:th)?", bare)
    rest = [word for word in words if not re.fullmatch(_SUMMARIES, word)]
    is_of_a_group = not _AVERAGES.isdisjoint(words) and not re.search(r"\d", bare)
    is_of_all = len(rest) < len(words) and all(re.fullmatch(_IN_SUMMARIES, word) for word in rest)
    return is_of_all or is_of_a_group or case in ("25%", "50%", "75%")


def _means_of_the_rest(scores: list[Score]) -> list[str]:
    """Find the cases without a number, among numbered ones, whose Dice is always the others' mean."""
    odd = {score.case for score in scores if not re.search(r"\d", score.case)}
    if not 0 < 3 * len(odd) <= len({score.case for score in scores} - odd):
        return []
    numbered = (score for score in scores if score.case not in odd and "dice" in score.metrics)
    others = grouped(((score.arm, score.region, score.seed), score.metrics["dice"]) for score in numbered)
    for score in scores:
        if score.case in odd and "dice" in score.metrics:
            seen = others.get((score.arm, score.region, score.seed), [])
            if len(set(seen)) < 2 or abs(score.metrics["dice"] - sum(seen) / len(seen)) > _ROUNDING:
                odd.remove(score.case)
    return sorted(odd)


def _is_numeric(rows: Iterable[dict[str, str]], column: str, decimal_comma: bool) -> bool:
    try:
        for row in rows:
            if row[column].casefold() not in NO_VALUE:
                _number(row[column], column, decimal_comma)
    except InputError:
        return False
    return True


def _number(text: str, column: str, decimal_comma: bool) -> float:
    """Parse a cell as a number. `decimal_comma` says whether the table's dice column uses a comma."""
    digits = text.removesuffix("%").strip()
    is_ambiguous = decimal_comma and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits)
    try:
        value = float("?" if is_ambiguous else digits.replace(",", ".") if decimal_comma else digits)
        if column in _USED and not math.isfinite(value):
            raise ValueError
    except ValueError as error:
        raise InputError(
            f"its {column} is '{text}'. Write a plain number, with the same decimal mark throughout, or leave it empty."
        ) from error
    return value / 100 if text.endswith("%") and column == "dice" else value


def deduplicated(scores: Iterable[Score]) -> ScoreTable:
    """Merge rows into one for each case, arm, region and seed, and give each case one patient and group."""
    rows = list(scores)
    # Where the models of several folds have scored one case, each is a training of its own, like a seed.
    folds = Counter(key[:-1] for key in {(s.case, s.arm, s.region, s.seed, s.fold) for s in rows})
    if shares_cases := max(folds.values(), default=0) > 1:
        rows = [replace(score, seed=f"{score.seed}/{score.fold}", fold="") for score in rows]
    patients, groups = (_by_case(rows, label) for label in ("patient", "group"))
    implied = {score.case: patient_in(score.case) for score in rows if score.case not in patients}
    visits = len(implied) - len(set(implied.values()))
    patients |= implied
    repeats = grouped(((score.case, score.arm, score.region, score.seed), score) for score in rows)
    merged, conflicts = [], 0
    for (case, *_), alike in repeats.items():
        values = {name: {s.metrics[name] for s in alike if name in s.metrics} for s in alike for name in s.metrics}
        conflicts += len(values.get("dice", ())) > 1
        metrics = {name: sum(seen) / len(seen) for name, seen in values.items()}
        if {"predicted_ml", "reference_ml"} <= set(metrics):
            metrics.setdefault("volume_error_ml", abs(metrics["predicted_ml"] - metrics["reference_ml"]))
        if "volume_error_ml" in metrics:
            metrics["volume_error_ml"] = abs(metrics["volume_error_ml"])
        merged.append(replace(alike[0], patient=patients[case], group=groups.get(case, ""), metrics=metrics))

    volumes = [(s.metrics.get("dice"), s.metrics.get("predicted_ml"), s.metrics.get("reference_ml")) for s in merged]
    hidden = sum(dice is None and found == 0 and bool(true) for dice, found, true in volumes)
    empty = sum(dice is not None and found == true == 0 for dice, found, true in volumes)
    repeated = len(rows) - len(merged)
    notes = {
        f"By their names, {visits} cases are further visits. If not, add a 'patient' column.": visits,
        "Cases are scored in several folds, so each fold counts as a seed.": shares_cases,
        f"{repeated} rows repeat another's case, arm and region, and count only once.": repeated,
        f"In {conflicts} places those rows disagree on Dice, and their mean is used.": conflicts,
        f"{hidden} blank scores have a predicted volume of 0. If they are misses, write 0 for them.": hidden,
        f"{empty} of {len(merged)} scores are of a region that is empty in both masks.": empty,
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
