"""The Python interface. Each function runs the job of the command of its name, and so gives the same result.

The keywords of a function that takes `**options` are its command's options, such as `save_aligned=True` for
`--save-aligned`, and `on_progress`. It returns the rows of `--json` as a `Table`.

A request that can't be met raises `InputError`, whose message gives the cause and the next step.
"""

import warnings
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from SlicerPrepAblation.cli.calls import Table, call
from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import any_sequence_called
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.workflows import evaluate as _evaluate
from SlicerPrepAblation.workflows import segment as _segment
from SlicerPrepAblation.workflows.evaluate import Evaluation
from SlicerPrepAblation.workflows.mask_folders import find_references, scheme_in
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
    "Outcomes",
    "Progress",
    "Table",
    "audit",
    "compare",
    "correct",
    "crimes",
    "demo",
    "evaluate",
    "export",
    "follow",
    "fuse",
    "models",
    "preprocess",
    "report",
    "review",
    "scan",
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


class Outcomes(list[CaseOutcome]):
    """What became of each case in `segment`."""

    def rows(self) -> Table:
        """Return the outcomes as a table, with a column for each region's volume."""
        return Table(map(asdict, self))


def segment(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    sequences: Collection[str] = (),
    save_aligned: bool = False,
    device: str = "auto",
    cluster: str = "",
    on_progress: OnProgress = ignore,
) -> Outcomes:
    """Segment each case of a folder or cohort table. One that fails stops no other; its outcome has the cause.

    If `sequences` are named, no others are used. Correcting by clicks needs `save_aligned`. `cluster` is the address
    of a Dask scheduler to run on.
    """
    named = list(map(any_sequence_called, sequences))
    cases = with_contrast_decided(find_cases(Path(source), on_progress=on_progress), on_progress)
    with open_pool(cluster=cluster) as pool:
        outcomes = _segment.segment(
            cases,
            Path(output),
            model=model,
            sequences=named,
            save_aligned=save_aligned,
            device=device,
            pool=pool,
            on_progress=on_progress,
        )
    return Outcomes(outcomes)


def evaluate(
    results: str | Path,
    reference: str | Path,
    *,
    labels: str = "",
    predicted_labels: str = "",
    segments: str | Path | None = None,
    cluster: str = "",
) -> Evaluation:
    """Score what `segment` wrote, or a folder of `<case>.nii.gz`, against a cohort's masks.

    `labels` is their convention, unless the table states it, and `predicted_labels` that of another program's masks.
    Failed cases, training patients and other doubts are told through Python's `warnings`.
    """
    cases = find_references(Path(results), Path(reference), labels, scheme_in(Path(segments)) if segments else None)
    with open_pool(cluster=cluster) as pool:
        evaluation = _evaluate.evaluate(Path(results), cases, pool=pool, labels=predicted_labels)
    failures = [f"{case} has no scores: {cause}" for case, cause in evaluation.failures.items()]
    edited = [f"{case}: its mask has been edited, so its scores are not the model's." for case in evaluation.edited]
    for warning in (*failures, *edited, *evaluation.warnings):
        warnings.warn(warning, stacklevel=2)
    return evaluation


def train(
    cohort: str | Path,
    output: str | Path,
    settings: dict[str, object] | None = None,
    *,
    labels: str = "",
    click_steps: int | None = None,
    clicks_only: bool = False,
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
    if click_steps is not None and click_steps < clicks_only:
        raise InputError(f"click_steps must be at least {int(clicks_only)}.")
    cases = _train.find_training_cases(Path(cohort), labels, checked, on_progress)
    (_train.add_click_network if clicks_only else _train.train)(
        cases,
        Path(output),
        checked,
        click_steps=click_steps,
        device=device,
        on_notice=warnings.warn,
        on_progress=on_progress,
    )
    return open_model(Path(output).absolute()).card


def study(
    file: str | Path,
    output: str | Path,
    *,
    cohort: str | Path | None = None,
    work: str | Path | None = None,
    workers: int | None = None,
    cluster: str = "",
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
    findings = _study.run_experiment(
        design,
        Path(output),
        work=Path(work) if work else None,
        workers=workers,
        scheduler=cluster,
        on_warning=warnings.warn,
        device=device,
        on_progress=on_progress,
    )
    assert findings
    return findings


def demo(output: str | Path, **options: object) -> Table:
    """Segment the built-in synthetic study."""
    return call("demo", output=output, **options)


def scan(source: str | Path, **options: object) -> Table:
    """List the volumes that an input holds, and which of them would be used."""
    return call("scan", source, **options)


def correct(result: str | Path, mask: str | Path | None = None, **options: object) -> Table:
    """Add a correction to a case's folder, from an edited `mask`, from a table of `clicks`, or from both."""
    return call("correct", result, mask, **options)


def report(result: str | Path, **options: object) -> Table:
    """Add the report and the DICOM SEG that a result or a correction lacks."""
    return call("report", result, **options)


def export(result: str | Path, output: str | Path, **options: object) -> Table:
    """Write a result's PDF report and, given its DICOM as `series`, its DICOM objects."""
    return call("export", result, output=output, **options)


def follow(source: str | Path, output: str | Path, **options: object) -> Table:
    """Compare each patient's visits in order of date, and return a row for each later visit."""
    return call("follow", source, output=output, **options)


def preprocess(source: str | Path, output: str | Path, recipe: str | Path, **options: object) -> Table:
    """Take each case through a recipe, which is given by its name or its file, and save its images and transforms."""
    return call("preprocess", source, output=output, recipe=recipe, **options)


def fuse(source: str | Path, output: str | Path, **options: object) -> Table:
    """Combine each case's sequences into one map."""
    return call("fuse", source, output=output, **options)


def models(action: str = "list", model: str | Path | None = None, **options: object) -> Table:
    """Carry out an action of `models`, such as "describe" or "import", on a model or a folder of them."""
    return call("models", action, model, **options)


def compare(scores: str | Path, **options: object) -> Table:
    """Compare arms by a table of scores with its `baseline`, or by a finished experiment's folder."""
    require_research("Comparing arms", "matplotlib")
    return call("compare", scores, **options)


def review(action: str, source: str | Path, **options: object) -> Table:
    """Carry out an action of `review`. `source` is the cohort for "create" and "queue", and else the key's folder."""
    return call("review", action, source, **options)


def audit(source: str | Path, **options: object) -> Table:
    """Look for zero-padding, lossy compression, other earlier processing and duplicates.

    It starts worker processes for a large cohort, so a script must call it under `if __name__ == "__main__":`.
    """
    require_research("An audit", "matplotlib")
    return call("audit", source, **options)


def crimes(*inputs: str | Path, output: str | Path, **options: object) -> Table:
    """Show how zero-padding and JPEG flatter the reconstruction of undersampled k-space."""
    require_research("The inverse crimes", "torch", "matplotlib")
    return call("crimes", *inputs, output=output, **options)
