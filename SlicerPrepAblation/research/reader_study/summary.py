"""Unblinding a review."""

from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.research.reader_study.acceptance import accepted
from SlicerPrepAblation.research.reader_study.report import headlines, review_files
from SlicerPrepAblation.research.reader_study.returns import Returns
from SlicerPrepAblation.research.reader_study.tables import Tables, summary_tables
from SlicerPrepAblation.storage.report_folder import write_files

# Nobody looks through a volume faster.
MIN_READING_SECONDS = 2


@dataclass(frozen=True)
class Summary:
    folder: Path
    headlines: list[str]
    notices: list[str]
    tables: Tables
    set_aside: list[Path]


def summarise_review(returns: Returns) -> Summary:
    """Write the report and its tables into `summary` in the key's folder."""
    key, tables, notices = returns.key, summary_tables(returns), []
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
    usable = sum(accepted(returns, case) is not None for case in key.cases)
    lines = [*headlines(tables), f"Cases with an accepted or corrected mask: {usable} of {len(key.cases)}."]
    files = review_files(tables, lines, notices, list(key.sources), key.queue.below if key.queue else None)
    folder = returns.folder / "summary"
    return Summary(folder, lines, notices, tables, write_files(folder, "review", files.items()))
