"""The raters' folder. Slicer's own process reads and writes it, so this needs only the standard library.

Nothing in it is ever replaced: each answer and each correction is a new file with a name of its own.
"""

import datetime
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.storage.atomic import new_folder, replacing
from SlicerPrepAblation.storage.listing import visible

FORMAT_VERSION = 1
PACKET = "packet.json"
KEY = "key.json"
# Where in the key's folder a queue has the raters', unless another place is chosen.
QUEUE_SHARE = "raters"
CORRECTED = "mask.seg.nrrd"
_CORRECTION = "correction.json"
Kind = Literal["study", "queue"]
# What the keys 1, 2, ... stand for.
CHOICES: dict[Kind, tuple[str, ...]] = {
    "study": ("perfect", "acceptable", "unacceptable"),
    "queue": ("input images", "reference mask", "unusual tumour", "other"),
}
WRONG_REFERENCE = CHOICES["queue"].index("reference mask") + 1
# The labels of a queue's picture of two masks.
BOTH, ONLY_FIRST, ONLY_SECOND = 1, 2, 3


@dataclass(frozen=True)
class Item:
    """One thing that a rater answers. `masks` has each mask's ID by its caption, which is empty in a study.

    The masks lie on the first of `sequences`.
    """

    scans: str
    sequences: list[str]
    masks: dict[str, str]
    centre_ras: list[float]
    caption: str = ""
    difference: str = ""
    reference: str = ""


@dataclass(frozen=True)
class Answer:
    """A rater's choice for an item, counted from 1. `seconds` is how long the item was in view before it."""

    item: str
    choice: int
    comment: str
    seconds: float
    time: str


@dataclass(frozen=True)
class Correction:
    """A rater's edit of a mask. `seconds` includes the time of the same rater's earlier edits of that mask."""

    mask: str
    seconds: float
    time: str
    file: Path


@dataclass(frozen=True)
class Packet:
    """The content of `packet.json`. `orders` has each rater's items, and `label_scheme` is set only if custom."""

    folder: Path
    id: str
    kind: Kind
    regions: list[str]
    items: dict[str, Item]
    orders: dict[str, list[str]]
    label_scheme: LabelScheme | None = None

    @classmethod
    def read(cls, folder: Path) -> "Packet":
        """Open a raters' folder."""
        if not (folder / PACKET).is_file():
            raise InputError(f"{folder} is not the raters' folder of a review. Give the one that holds {PACKET}.")
        with reading(folder / PACKET) as content:
            content["items"] = {name: Item(**item) for name, item in content["items"].items()}
            if "label_scheme" in content:
                content["label_scheme"] = LabelScheme.from_json(content["label_scheme"])
            return cls(folder, **content)

    def write(self) -> None:
        """Write `packet.json`."""
        content = {name: value for name, value in asdict(self).items() if name != "folder" and value is not None}
        _write(content, self.folder / PACKET)

    @property
    def scheme(self) -> LabelScheme:
        """The label scheme of the masks."""
        return stored_scheme(self.regions, self.label_scheme)

    def scan_file(self, scans: str, sequence: str) -> Path:
        return self.folder / "scans" / f"{scans}-{sequence}.nrrd"

    def mask_file(self, mask: str) -> Path:
        return mask_file(self.folder, mask)

    def difference_file(self, item: Item) -> Path:
        return self.folder / "masks" / f"{item.difference}.nrrd"

    def answers(self, rater: str) -> list[Answer]:
        """Read all of a rater's answers. Of several for one item, the latest comes last."""
        answers = []
        for path in visible(self._own(rater, "answers").glob("*.json")):
            with reading(path) as content:
                answers.append(answer := Answer(**content))
                if answer.item not in self.items or answer.choice - 1 not in range(len(CHOICES[self.kind])):
                    raise ValueError
        return answers

    def add_answer(self, rater: str, item: str, choice: int, comment: str, seconds: float) -> Answer:
        """Store an answer in a new file."""
        answer = Answer(item, choice, comment, round(seconds, 2), _now())
        _write(asdict(answer), _next_path(self._own(rater, "answers"), item).with_suffix(".json"))
        return answer

    def corrections(self, rater: str, mask: str = "*") -> list[Correction]:
        """Read a rater's corrections of all masks, or of one. Of several for one mask, the latest comes last."""
        corrections = []
        for path in visible(self._own(rater, "corrections").glob(f"{mask}-*")):
            with reading(path / _CORRECTION) as content:
                corrections.append(Correction(**content, file=path / CORRECTED))
        return corrections

    @contextmanager
    def new_correction(self, rater: str, mask: str, seconds: float) -> Iterator[Path]:
        """Yield the path to write the corrected segmentation to."""
        with new_folder(_next_path(self._own(rater, "corrections"), mask)) as draft:
            yield draft / CORRECTED
            _write({"mask": mask, "seconds": round(seconds, 1), "time": _now()}, draft / _CORRECTION)

    def _own(self, rater: str, part: str) -> Path:
        return self.folder / f"rater-{list(self.orders).index(rater) + 1}" / part


def mask_file(folder: Path, mask: str) -> Path:
    """The path of a mask in the raters' folder or in the key's."""
    return folder / "masks" / f"{mask}.seg.nrrd"


def _next_path(folder: Path, name: str) -> Path:
    """A new path that is numbered, so that order needs no clock, and unique even if two people share a name."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = [path.name.split("-")[1] for path in folder.glob(f"{name}-*")]
    number = 1 + max(map(int, filter(str.isdecimal, numbers)), default=0)
    return folder / f"{name}-{number:04}-{uuid.uuid4().hex[:8]}"


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def _write(content: dict, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2), encoding="utf-8")


@contextmanager
def reading(path: Path) -> Iterator[dict]:
    """Yield a JSON file's content. Any fault in it, also one that the block finds, becomes an `InputError`."""
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format_version") != FORMAT_VERSION:
            raise InputError(f"{path.name} is in a format from a later release. Upgrade PrepAblation.")
        yield content
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged or missing. Copy it again, or move it out of the folder.") from error
