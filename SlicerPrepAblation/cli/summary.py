"""The table of mean scores that `evaluate` and `train` print."""

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.data.labels import Region

_COLUMNS = {
    "n": ("cases", "d"),
    "dice": ("mean Dice", ".3f"),
    "median_dice": ("median", ".3f"),
    "hd95_mm": ("HD95, mm", ".1f"),
    "surface_dice": ("surface Dice", ".3f"),
    "lesion_f1": ("lesion F1", ".3f"),
    "volume_error_ml": ("volume error, mL", ".1f"),
    "missed": ("missed", "d"),
    "false_alarm": ("false alarms", "d"),
    "both_empty": ("both empty", "d"),
}


def show_summary(summary: dict[Region, dict[str, int | float]], console: Console) -> None:
    console.table(
        ["region", *(title for title, _ in _COLUMNS.values())],
        ([region, *(format(row[key], spec) for key, (_, spec) in _COLUMNS.items())] for region, row in summary.items()),
    )
    console.tell(
        "Empty masks follow BraTS 2023: Dice 1 and HD95 0 if both are empty, Dice 0 and HD95 374 mm if one is."
    )
