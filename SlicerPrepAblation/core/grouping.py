"""Collecting values by a key, such as scores by their patient."""

from collections.abc import Iterable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Collect the values of (key, value) pairs by key. Keys and values keep the order in which they came."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def means_by_key(pairs: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """Average the values of (key, value) pairs by key."""
    return {key: sum(values) / len(values) for key, values in grouped(pairs).items()}
