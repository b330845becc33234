"""Digests of files and values, by which stored work is named and edits are noticed."""

import hashlib
import json
from pathlib import Path


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_digest(path: Path, expected: str | None) -> bool:
    """Tell whether a file is there, and has the content whose `file_digest` is `expected`."""
    return path.is_file() and file_digest(path) == expected


def digest(value: object) -> str:
    """Return the SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
