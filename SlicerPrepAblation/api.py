"""The Python interface. Each function runs the job of the command of its name, and so gives the same result.

A request that can't be met raises `InputError`, whose message gives the cause and the next step.
"""

import warnings
from collections.abc import Collection
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.schema import validated
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.research.ablation import job as _study
from SlicerPrepAblation.research.ablation.design import read_design
from SlicerPrepAblation.research.ablation.job import Findings
from SlicerPrepAblation.training.settings import Settings, check_spacing
from SlicerPrepAblation.workflows import evaluate as _evaluate
from SlicerPrepAblation.workflows import scan as _scan
from SlicerPrepAblation.workflows import segment as _segment
from SlicerPrepAblation.workflows import train as _train
from SlicerPrepAblation.workflows.evaluate import Evaluation
from SlicerPrepAblation.workflows.segment import CaseOutcome

__all__ = [
    "Card",
    "CaseOutcome",
    "Evaluation",
    "Findings",
    "InputError",
    "Progress",
    "evaluate",
    "segment",
    "study",
    "train",
]


def segment(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    sequences: Collection[str] = tuple(Sequence),
    device: str = "auto",
    on_progress: OnProgress = ignore,
) -> list[CaseOutcome]:
    """Segment each case of a folder or cohort table. One that fails stops no other; its outcome has the cause.

    No other `sequences` are used than those named.
    """
    cases, named = (
        _scan.settled(find_cases(Path(source), on_progress=on_progress), on_progress),
        [*map(Sequence, sequences)],
    )
    return _segment.segment(cases, Path(output), model=model, sequences=named, device=device, on_progress=on_progress)


def evaluate(results: str | Path, reference: str | Path, *, labels: str = "") -> Evaluation:
    """Score what `segment` wrote against a cohort's masks. `labels` is their convention, unless the table states it.

    Training patients, and other doubts, are told through Python's `warnings`.
    """
    evaluation = _evaluate.evaluate(Path(results), find_cases(Path(reference), labels))
    for warning in evaluation.warnings:
        warnings.warn(warning, stacklevel=2)
    return evaluation


def train(
    cohort: str | Path,
    output: str | Path,
    settings: dict[str, object] | None = None,
    *,
    labels: str = "",
    device: str = "auto",
    on_progress: OnProgress = ignore,
) -> Card:
    """Train or fine-tune a model, and write it to the new folder `output`. `settings` are those of a settings file.

    Warnings about single cases are given through Python's `warnings`.
    """
    check_spacing(settings or {})
    checked = validated(Settings, settings or {}, "The settings")
    cases = find_cases(Path(cohort), labels, on_progress)
    return _train.train(cases, Path(output), checked, device=device, on_notice=warnings.warn, on_progress=on_progress)


def study(
    file: str | Path,
    output: str | Path,
    *,
    cohort: str | Path | None = None,
    workers: int | None = None,
    device: str = "auto",
    on_progress: OnProgress = ignore,
) -> Findings:
    """Run or resume a study file, on its own cohort or on `cohort`.

    It starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    design = read_design(Path(file), Path(cohort) if cohort else None)
    findings = _study.run_study(design, Path(output), workers=workers, device=device, on_progress=on_progress)
    assert findings
    return findings
