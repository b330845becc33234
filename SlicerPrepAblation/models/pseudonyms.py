"""Pseudonyms, by which a card can recognise its training patients without naming them."""

import functools
import hashlib
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress

from SlicerPrepAblation.datasets.patients import patient_in
from SlicerPrepAblation.storage.digests import digest

# A shorter name identifies no one, and would be found in the options.
MIN_IDENTIFYING_LENGTH = 4
_PSEUDONYM = re.compile(r"([0-9a-f]{8}):[0-9a-f]{16}")


def pseudonyms(patients: Iterable[str], seed: object) -> tuple[str, ...]:
    """Turn names into sorted `salt:hash` pseudonyms, with a salt made from `seed`. Pseudonyms stay as they are."""
    salt = digest(seed)[:8]
    return tuple(sorted({one if _PSEUDONYM.fullmatch(one) else _pseudonym(one.casefold(), salt) for one in patients}))


def without_visits(listed: Iterable[str]) -> list[str]:
    """Reduce the case names in a card's list to their patients. A visit can't be removed once the name is hashed."""
    return [one if _PSEUDONYM.fullmatch(one) else patient_in(one) for one in listed]


def names_in_clear(listed: Iterable[str]) -> list[str]:
    """Return the entries of a card's list that are names, not pseudonyms, as in the cards of release 0.1.0."""
    return [one for one in listed if not _PSEUDONYM.fullmatch(one)]


def is_listed(patient: str, listed: Collection[str]) -> bool:
    """Tell whether a patient is in a card's list, by pseudonym or by name, whatever the visit and the letter case."""
    salts = {found[1] for one in listed if (found := _PSEUDONYM.fullmatch(one))}
    names, known = {patient.casefold(), patient_in(patient).casefold()}, set(map(str.casefold, without_visits(listed)))
    return not known.isdisjoint(names) or any(_pseudonym(name, salt) in known for name in names for salt in salts)


def command_without_names(command: str, patients: Collection[str]) -> str:
    """Remove from a command line the patients' names and all folders, which are often named after patients."""
    with suppress(ValueError):  # Someone else's card may hold any text.
        command = shlex.join(re.sub(r"^(--[\w-]+=)?.*[/\\](?=.)", r"\1", word) for word in shlex.split(command))
    for patient in sorted((one for one in patients if len(one) >= MIN_IDENTIFYING_LENGTH), key=len, reverse=True):
        command = re.sub(re.escape(patient), "...", command, flags=re.IGNORECASE)
    return command


@functools.cache
def _pseudonym(patient: str, salt: str) -> str:
    """Hash a name with scrypt, which is slow because hospital numbers are few enough to try in turn."""
    hashed = hashlib.scrypt(patient.encode(errors="replace"), salt=salt.encode(), n=2**12, r=8, p=1, dklen=8)
    return f"{salt}:{hashed.hex()}"
