"""Running the inverse-crime experiments."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.research.inverse_crimes.experiments import Plan, Trial, run_trial
from SlicerPrepAblation.research.inverse_crimes.report import crime_files, crime_rows, headlines
from SlicerPrepAblation.research.inverse_crimes.subjects import read_subjects, split_subjects
from SlicerPrepAblation.storage.atomic import replacing
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.output_folder import check_folder, workspace, write_files


@dataclass(frozen=True)
class CrimeResults:
    """The rows of `scores.csv`, the main findings in words, and the user's files that were set aside."""

    rows: list[dict]
    sentences: list[str]
    set_aside: list[Path]


def run_crimes(
    inputs: list[Path], output: Path, plan: Plan, *, device: str = "auto", on_progress: OnProgress = ignore
) -> CrimeResults:
    """Run the experiments and write their report. The same call resumes from what is kept in `output/work`."""
    check_folder(output)
    chosen, split = choose_device(device), split_subjects(read_subjects(inputs), needs_training="modl" in plan.methods)
    data = [[hashlib.sha256(one.tobytes()).hexdigest() for one in side] for side in (split.scored, split.training)]
    shared = [data, plan.model_dump(include={"acceleration", "slices", "steps", "seed"}), __version__]
    trials, settings = {}, plan.settings()
    with workspace(output / "work") as work:
        for done, setting in enumerate(settings):
            on_progress(Progress("Reconstructing", done, len(settings), setting.method))
            path = work / f"{digest([shared, setting._replace(padding=float(setting.padding))])[:32]}.npz"
            if not path.exists():
                scores, image, reconstruction = run_trial(setting, plan, split, chosen)
                with replacing(path) as draft:
                    np.savez(draft, pictures=[image, reconstruction], names=list(scores), values=list(scores.values()))
            with np.load(path) as saved:
                scores = dict(zip(saved["names"].tolist(), saved["values"].tolist(), strict=True))
                trials[setting] = Trial(scores, *saved["pictures"])
        set_aside = write_files(output, "crimes", crime_files(trials, plan, split.notices).items())
    rows = crime_rows(trials)
    return CrimeResults(rows, [*split.notices, *headlines(rows)], set_aside)
