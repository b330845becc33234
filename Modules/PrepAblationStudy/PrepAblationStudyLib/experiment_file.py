"""The text of an experiment's file: made from a template, given its cohort, and saved in the experiment's folder."""

import json
import re
import tomllib
from pathlib import Path

import SlicerPrepAblation
from SlicerPrepAblation.storage.atomic import replacing
from SlicerPrepAblation.storage.digests import file_digest

NAME = "study.toml"
_TEMPLATES = Path(SlicerPrepAblation.__file__).parents[1] / "Resources" / "Studies"
_ORDER = ("preprocessing", "heads-nnunet", "heads-unetr", "sequences", "groups", "transfer", "fixed-model")


def templates() -> dict[str, str]:
    """The text of each template, by its title."""
    texts = [(_TEMPLATES / f"{name}.toml").read_text(encoding="utf-8") for name in _ORDER]
    return {tomllib.loads(text)["title"]: text for text in texts}


def with_cohort(text: str, cohort: Path) -> str:
    """The text with its top-level `cohort` set to this table."""
    line = f"cohort = {json.dumps(cohort.as_posix(), ensure_ascii=False)}"
    head, *tables = re.split(r"(?m)^(?=\[)", text, maxsplit=1)
    head, count = re.subn(r"(?m)^cohort\s*=.*$", lambda _match: line, head)
    return "".join([*[f"{line}\n"] * (not count), head, *tables])


def read(folder: Path) -> str | None:
    """The text of the file in an experiment's folder; `None` if there is none."""
    return (folder / NAME).read_text(encoding="utf-8-sig", errors="replace") if (folder / NAME).is_file() else None


def save(text: str, folder: Path) -> Path:
    """Write the file and return its path. Any other text that it had is kept beside it."""
    path = folder / NAME
    if (before := read(folder)) != text:
        if before is not None:
            path.replace(folder / f"study.kept-{file_digest(path)[:8]}.toml")
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return path
