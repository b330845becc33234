"""Reading a finished experiment's folder, to report on it again without its scans or its working files."""

import warnings
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.core.text import in_words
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
    changes = [f"the arm to compare with from “{record.baseline}” to “{analysis.baseline}”"] * (
        analysis.baseline != record.baseline
    )
    changes += [f"the margin from {record.margin:g} to {analysis.margin:g}"] * (analysis.margin != record.margin)
    afterwards = [f"After the experiment, we changed {in_words(changes)}."] * bool(changes)
    if not record.methods:
        warnings.warn(
            "This experiment's record is too old to say how it was run, so the methods have only the statistics. "
            "To get them whole, run 'study' again.",
            InputWarning,
            stacklevel=1,
        )
    return analysis, Background(
        title=record.title,
        notices=[*afterwards, *record.notices],
        group=str(record.design.get("group") or "group"),
        arms=record.arms,
        divergences=record.divergences,
        methods=" ".join([record.methods, *afterwards]).strip(),
        versions=record.versions,
    )
