"""The Python interface. Each function runs the job of the command of its name, and so gives the same result.

A request that can't be met raises `InputError`, whose message gives the cause and the next step.
"""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import any_sequence_called
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.results.folder import scheme_of_results
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.workflows import evaluate as _evaluate
from SlicerPrepAblation.workflows import segment as _segment
from SlicerPrepAblation.workflows.evaluate import Evaluation
from SlicerPrepAblation.workflows.pools import open_pool
from SlicerPrepAblation.workflows.scan import with_contrast_decided
from SlicerPrepAblation.workflows.segment import CaseOutcome

if TYPE_CHECKING:
    from SlicerPrepAblation.research.ablation.job import ExperimentResult as Findings

__all__ = [
    "Card",
    "CaseOutcome",
    "Evaluation",
    "InputError",
    "Progress",
    "evaluate",
    "segment",
    "study",
    "train",
]


def __getattr__(name: str) -> type:
    """Import `Findings` only when it is asked for, as it needs the extra `research`."""
    if name != "Findings":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_research("A study", "torch", "matplotlib")
    from SlicerPrepAblation.research.ablation.job import ExperimentResult  # noqa: PLC0415

    return ExperimentResult


def segment(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    sequences: Collection[str] = (),
    device: str = "auto",
    cluster: str = "",
    on_progress: OnProgress = ignore,
) -> list[CaseOutcome]:
    """Segment each case of a folder or cohort table. One that fails stops no other; its outcome has the cause.

    If `sequences` are named, no others are used. `cluster` is the address of a Dask scheduler to run on.
    """
    named = list(map(any_sequence_called, sequences))
    cases = with_contrast_decided(find_cases(Path(source), on_progress=on_progress), on_progress)
    with open_pool(cluster=cluster) as pool:
        return _segment.segment(
            cases, Path(output), model=model, sequences=named, device=device, pool=pool, on_progress=on_progress
        )


def evaluate(results: str | Path, reference: str | Path, *, labels: str = "", cluster: str = "") -> Evaluation:
    """Score what `segment` wrote against a cohort's masks. `labels` is their convention, unless the table states it.

    Training patients, and other doubts, are told through Python's `warnings`.
    """
    cases = find_cases(Path(reference), labels, scheme=scheme_of_results(Path(results)))
    with open_pool(cluster=cluster) as pool:
        evaluation = _evaluate.evaluate(Path(results), cases, pool=pool)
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
    require_research("Training", "torch", "matplotlib")
    from SlicerPrepAblation.training.settings import Settings, check_spacing  # noqa: PLC0415
    from SlicerPrepAblation.workflows import train as _train  # noqa: PLC0415

    check_spacing(settings or {})
    checked = validated(Settings, settings or {}, "The settings")
    cases = _train.find_training_cases(Path(cohort), labels, checked, on_progress)
    return _train.train(cases, Path(output), checked, device=device, on_notice=warnings.warn, on_progress=on_progress)


def study(
    file: str | Path,
    output: str | Path,
    *,
    cohort: str | Path | None = None,
    workers: int | None = None,
    device: str = "auto",
    on_progress: OnProgress = ignore,
) -> "Findings":
    """Run or resume a study file, on its own cohort or on `cohort`.

    It starts worker processes, so a script must call it under `if __name__ == "__main__":`.
    """
    require_research("A study", "torch", "matplotlib")
    from SlicerPrepAblation.research.ablation import job as _study  # noqa: PLC0415
    from SlicerPrepAblation.research.ablation.design import read_design  # noqa: PLC0415

    design = read_design(Path(file), Path(cohort) if cohort else None)
    findings = _study.run_experiment(design, Path(output), workers=workers, device=device, on_progress=on_progress)
    assert findings
    return findings
