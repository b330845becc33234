"""The user's results folder and own models, which are kept in Slicer's settings."""

import datetime
import json
import uuid
from pathlib import Path

import slicer

_RESULTS = "PrepAblation/ResultsFolder"
_MODELS = "PrepAblation/ModelFolders"


def results_folder() -> Path:
    """The folder in which each run gets a folder of its own."""
    return Path(slicer.app.userSettings().value(_RESULTS) or Path(slicer.app.defaultScenePath) / "PrepAblation")


def set_results_folder(folder: Path) -> None:
    """Keep the results of later runs in this folder."""
    slicer.app.userSettings().setValue(_RESULTS, str(folder))


def new_run_folder() -> Path:
    """Make an empty folder for one run, so that no run can replace another's result."""
    folder = results_folder() / f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    folder.mkdir(parents=True)
    return folder


def own_models() -> list[str]:
    """The paths of the models that the user has added."""
    return json.loads(slicer.app.userSettings().value(_MODELS) or "[]")


def add_model(path: Path) -> None:
    """Add a model to the lists of every panel."""
    slicer.app.userSettings().setValue(_MODELS, json.dumps(list(dict.fromkeys([*own_models(), str(path)]))))
