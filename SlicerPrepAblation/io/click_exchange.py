"""The files through which Slicer asks its worker to answer clicks. They are uncompressed, since speed matters."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.clicks import Click
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import Mask

_QUESTION, _LABELS, _PAINTED, _ANSWER = "question.json", "labels.npy", "painted.npy", "answer.npy"


class Question(NamedTuple):
    """A mask, all the clicks on it, the number of the first new one, and the voxels that were edited by hand."""

    mask: Mask
    clicks: Sequence[Click]
    first: int
    painted: np.ndarray


def write_question(question: Question, folder: Path) -> None:
    """Write a question into an empty folder."""
    mask, clicks, first, painted = question
    np.save(folder / _LABELS, mask.labels)
    np.save(folder / _PAINTED, np.packbits(painted))
    content = {"grid": asdict(mask.grid), "scheme": asdict(mask.scheme), "clicks": [*map(asdict, clicks)]}
    (folder / _QUESTION).write_text(json.dumps(content | {"first": first}), encoding="utf-8")


def read_question(folder: Path) -> Question | None:
    """Read the question in a folder, if it has one."""
    if not (folder / _QUESTION).is_file():
        return None
    content, labels = json.loads((folder / _QUESTION).read_bytes()), np.load(folder / _LABELS)
    grid = Grid(**{name: tuple(values) for name, values in content["grid"].items()})
    painted = np.unpackbits(np.load(folder / _PAINTED), count=labels.size).view(bool).reshape(labels.shape)
    mask = Mask(labels, grid, LabelScheme.from_json(content["scheme"]))
    return Question(mask, [Click(**click) for click in content["clicks"]], content["first"], painted)


def write_answer(labels: np.ndarray, folder: Path) -> None:
    """Write the labels of the corrected mask beside the question."""
    np.save(folder / _ANSWER, labels)


def read_answer(folder: Path) -> np.ndarray:
    """Read the labels that `write_answer` wrote."""
    return np.load(folder / _ANSWER)
