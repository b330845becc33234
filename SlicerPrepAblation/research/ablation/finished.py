"""Reading a finished experiment's folder, to report on it again without its scans or its working files."""

from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.evaluation.statistics.analysis import Analysis, analyse
from SlicerPrepAblation.evaluation.statistics.score_table import read_scores
from SlicerPrepAblation.reports.comparison_report import Background
from SlicerPrepAblation.research.ablation.record import ExperimentRecord
from SlicerPrepAblation.storage.file_names import SCORES, STUDY
from SlicerPrepAblation.storage.schema import read_stored


def analyse_finished(folder: Path, baseline: str | None, margin: float | None) -> tuple[Analysis, Background]:
    """Analyse an experiment's scores against its own baseline and margin, unless others are given."""
    if not (folder / STUDY).is_file():
        raise InputError(f"{folder} holds no finished experiment. Give the --output of 'study', or a table of scores.")
    record = read_stored(ExperimentRecord, folder / STUDY)
    against = {arm["name"]: arm["against"] for arm in record.stored_arms if arm.get("against")}
    analysis = analyse(
        read_scores(folder / SCORES), baseline or record.baseline, record.margin if margin is None else margin, against
    )
    notices = list(record.notices)
    if not record.methods:
        notices.append("Its record is too old to say how it was run. To get the whole methods, run 'study' again.")
    return analysis, Background(
        title=record.title,
        notices=notices,
        group=str(record.design.get("group") or "group"),
        arms=record.arms,
        divergences=record.divergences,
        methods=record.methods,
        versions=record.versions,
    )
