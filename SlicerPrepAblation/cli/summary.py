"""What several commands print: mean scores, comparisons, and where a report is."""

from dataclasses import asdict
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison
from SlicerPrepAblation.storage.file_names import REPORT

_COLUMNS = {
    "n": ("cases", "d"),
    "dice": ("mean Dice", ".3f"),
    "median_dice": ("median", ".3f"),
    "hd95_mm": ("HD95, mm", ".1f"),
    "lesionwise_dice": ("lesion-wise Dice", ".3f"),
    "lesionwise_hd95_mm": ("lesion-wise HD95, mm", ".1f"),
    "surface_dice": ("surface Dice", ".3f"),
    "lesion_f1": ("lesion F1", ".3f"),
    "volume_error_ml": ("volume error, mL", ".1f"),
    "missed": ("missed", "d"),
    "false_alarm": ("false alarms", "d"),
    "both_empty": ("both empty", "d"),
}


def show_summary(summary: dict[RegionKey, dict[str, int | float]], console: Console) -> None:
    """Print each region's mean scores. A score that an older record lacks has no column."""
    columns = {key: column for key, column in _COLUMNS.items() if all(key in row for row in summary.values())}
    console.table(
        ["region", *(title for title, _ in columns.values())],
        ([region, *(format(row[key], spec) for key, (_, spec) in columns.items())] for region, row in summary.items()),
    )
    console.tell(
        "Empty masks follow BraTS 2023: Dice 1 and HD95 0 if both are empty, Dice 0 and HD95 374 mm if one is."
    )


def show_comparisons(rows: list[Comparison], as_json: bool, console: Console) -> None:
    """Print how each arm compares with its baseline."""

    def number(value: float | None, form: str = ".3f") -> str:
        return "" if value is None else format(value, form)

    if as_json:
        console.json(list(map(asdict, rows)))
        return
    console.table(
        ["region", "arm", "n", "left out", "mean", "SD", "difference", "from", "to", "p", "verdict"],
        (
            [
                *(row.region, row.arm, row.n, row.left_out or "", number(row.mean), number(row.sd)),
                *(number(value, "+.3f") for value in (row.difference, row.ci_low, row.ci_high)),
                *(number(row.p_adjusted, ".2g"), row.verdict),
            ]
            for row in rows
        ),
    )


def show_report(folder: Path, set_aside: list[Path], console: Console) -> None:
    """Say where a report is, and whether files of the user's were set aside for it."""
    if set_aside:
        console.tell(f"Files in the output were edited or of another study. {len(set_aside)} are kept as *.kept-*.")
    console.tell(f"The report is {folder / REPORT}")
